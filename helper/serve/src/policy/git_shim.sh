#!/bin/sh
# Keeps `git clean` and `git stash -u` off the empty folders that the sandbox has put in the project.
git=$NIGHTSHIFT_NEXT_GIT

find_verb() {
    verb= previous=
    for word; do
        case $previous:$word in
            -C:* | -c:* | *:-*) previous=$word ;;
            *) verb=$word && return ;;
        esac
    done
}

placeholders() {
    for name in .agents .aws .claude .codex; do
        [ -n "$(ls -A "$NIGHTSHIFT_PROJECT/$name" 2>/dev/null)" ] || echo "$name/"
    done
}

find_verb "$@"
if [ "$verb" = clean ]; then
    # With -X it removes only what is ignored.
    negation=
    for word; do
        case $word in --*) ;; -*X*) negation=! ;; esac
    done
    is_done=
    for word; do
        shift
        set -- "$@" "$word"
        if [ "$word" = clean ] && [ -z "$is_done" ]; then
            is_done=1
            for pattern in $(placeholders); do set -- "$@" -e "$negation$pattern"; done
        fi
    done
elif [ "$verb" = stash ]; then
    users=$("$git" config --path core.excludesFile || echo "${XDG_CONFIG_HOME:-$HOME/.config}/git/ignore")
    ignored=$TMPDIR/git-ignore
    { cat "$users" 2>/dev/null; echo; placeholders; } > "$ignored" && set -- -c "core.excludesFile=$ignored" "$@"
fi
exec "$git" "$@"
