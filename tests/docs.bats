#!/usr/bin/env bats
# The manual stays true to the tree.
# shellcheck disable=SC2154,SC2016
load helpers

@test "every message that the troubleshooting page quotes is in the source" {
    grep -oP '^\| \K[^|]*' "$SOURCE/docs/troubleshooting.md" | grep -o '`[^`]*`' | tr -d '`' >quoted
    [[ $(wc -l <quoted) -gt 30 ]]
    # A long string is split over lines.
    find "$SOURCE"/{audit,common,launcher,mpi,pmi,transport} -name '*.[ch]' -exec cat {} + |
        sed -z 's/"\s*\n\s*"//g' >source
    while read -r words; do
        grep -qF -- "$words" source || { echo "$words" && return 1; }
    done <quoted
}

@test "every link in the manual leads to a file, and to a heading of it" {
    local page link path count=0
    for page in "$SOURCE"/*.md "$SOURCE"/docs/*.md; do
        while read -r link; do
            echo "$page: $link"
            path=${page%/*}/${link%%#*}
            [[ $link != '#'* ]] || path=$page
            [[ -e $path ]]
            [[ $link != *'#'* ]] ||
                sed -n 's/^##* //p' "$path" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-' | grep -qx -- "${link#*#}"
            count=$((count + 1))
        done < <(grep -oP '\]\(\K(?!https?:)[^)]+' "$page")
    done
    ((count > 40))
}

@test "the hostfile in its man page is read as it says" {
    sed -n '/^\.EX/,/^\.EE/{/^\./!p}' "$SOURCE/man/muster-hostfile.5" >hosts
    expect_map "172.31.1.10 172.31.1.10 node2 node2 node2 node2 ana@node3 ana@node4 ana@node4 2001:db8::1 2001:db8::1" \
        --hostfile hosts true
}

@test "every source file that the manual names is there" {
    cd "$SOURCE"
    run -0 grep -ohP '`\K(common|launcher|mpi|pmi|tools|transport|tests)/[\w/.-]+(?=`)' ./*.md docs/*.md
    ((${#lines[@]} > 20))
    ls -d "${lines[@]}" >/dev/null
}
