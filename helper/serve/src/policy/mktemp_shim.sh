#!/bin/sh
# Apple's mktemp prefers a folder of the system's to TMPDIR, unless it is given a whole template.
real=/usr/bin/mktemp prefix= options=
while getopts dqut:p: option 2>/dev/null; do
    case $option in
        t) prefix=$OPTARG ;;
        d | q | u) options="$options -$option" ;;
        *) exec "$real" "$@" ;;
    esac
done
[ "$OPTIND" -gt $# ] || exec "$real" "$@"
exec "$real" $options "${TMPDIR%/}/${prefix:-tmp}.XXXXXXXXXX"
