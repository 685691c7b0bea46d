# The job of dies_once.py, for a shell. That starts so quickly that only the launcher is timed.
export LC_ALL=C # for the decimal point
if ((TORCHELASTIC_RESTART_COUNT > 0)); then
    echo "$EPOCHREALTIME" >"$1/restarted.$RANK"
elif ((RANK == 0)); then
    echo "$EPOCHREALTIME" >"$1/started"
    exec sleep 60
else
    until [[ -e $1/started ]]; do sleep 0.01; done
    sleep "0.$((300 + RANDOM % 700))"
    echo "$EPOCHREALTIME" >"$1/died"
    kill -KILL $$
fi
