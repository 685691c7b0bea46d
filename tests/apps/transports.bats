#!/usr/bin/env bats
# The library's whole suite, across hosts, over each transport.
# shellcheck disable=SC2154
load ../helpers
load ../doubles
load ../transports

export LIMIT=900 # udp;ofi_rxd takes minutes over 4 GiB

setup_file() { lab_up 3; }
teardown_file() { lab_down; }

@test "every transport in the list has its test here" {
    diff <(cut -d'|' -f1 <<<"$TRANSPORTS") <(grep -oP '^@test .* whole_suite_passes \K[\w-]+' "$BATS_TEST_FILENAME")
}

@test "the suite passes over TCP" { whole_suite_passes tcp; }
@test "the suite passes over libfabric's tcp;ofi_rxm" { whole_suite_passes ofi-rxm; }
@test "the suite passes over libfabric's udp;ofi_rxd" { whole_suite_passes ofi-rxd; }
@test "the suite passes over libfabric 2's tcp" { whole_suite_passes ofi-newer; }
@test "the suite passes through the EFA double" { whole_suite_passes efa-double; }
@test "the suite passes over UCX" { whole_suite_passes ucx; }
@test "the suite passes over a newer UCX" { whole_suite_passes ucx-newer; }
