# shellcheck shell=bash
# Every line that a test runs has these. Under `set -e`, a `! COMMAND` would check nothing.

# exits CODE COMMAND...: ends the script unless the command exits with that code.
exits() {
  local code=0
  "${@:2}" || code=$?
  [[ $code == "$1" ]] || { echo "exit $code, not $1: ${*:2}" >&2 && exit 99; }
}

# refused TEXT COMMAND...: ends the script unless the command fails with that text on stderr.
refused() {
  local said code=0
  { said=$("${@:2}" 2>&1 >&9 9>&-) || code=$?; } 9>&1
  printf '%s\n' "$said" >&2
  [[ $code != 0 && $said == *"$1"* ]] || { echo "not refused with '$1': ${*:2}" >&2 && exit 99; }
}

# await COMMAND...: repeats the command until it succeeds, and fails after 1,500 tries.
await() {
  for _ in {1..1500}; do
    if "$@"; then return; fi
    sleep 0.01
  done
  echo "gave up waiting for: $*" >&2
  false
}
