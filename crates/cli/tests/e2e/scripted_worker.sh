#!/bin/sh
# Stands in for a worker, so that a test can catch it in any phase. It meets the other ranks in each.
#
# FABRICBENCH_BINARY  the real program, which takes the survey
# HOLD_IN             the phase of its second case in which it waits, if any
# HOLD_FILE           it writes its process id there, and waits until the file is gone
read -r order
case $order in '{"survey"'*)
    { printf '%s\n' "$order"; sleep 120; } | { "$FABRICBENCH_BINARY" worker; kill 0; }
esac

say() { printf '%s\n' "$1" >&3; }
# A stopped shell leaves its children running, so the heart looks at it before each beat.
while sleep 1 && read -r _ _ state _ </proc/$$/stat; do
    [ "$state" = T ] || say '"alive"'
done &

echo "the worker's own words"
round=0
cases=0
for index in $(printf '%s' "$order" | grep -o '"index":[0-9]*' | cut -d: -f2); do
    cases=$((cases + 1))
    for phase in start-up rendezvous measurement reporting; do
        say '{"progress":{"index":'"$index"',"phase":"'$phase'"}}'
        if [ $cases = 2 ] && [ $phase = "$HOLD_IN" ]; then
            echo $$ >"$HOLD_FILE"
            while [ -e "$HOLD_FILE" ] && [ -e /proc/$PPID ]; do sleep 0.2; done
        fi
        say '{"exchange":{"round":'$round',"payload":""}}'
        read -r _ || exit
        round=$((round + 1))
    done
    case $order in *'"rank":0,'*)
        say '{"measured":{"index":'"$index"',"measurement":{"benchmark":"","case":{},"outcome":"ok"}}}'
    esac
done
say '"finished"'
