#!/bin/sh
# Writes a new admin key to the file $1, unless it holds one. Not to the output, which would stay in the logs.
set -eu
if [ ! -s "$1" ]; then
    umask 077
    reach keys create admin --role admin >"$1"
fi
