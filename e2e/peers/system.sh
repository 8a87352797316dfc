#!/bin/sh
# Installs the programs that the sandbox's tests need from the system, if any is missing.
set -eu

missing=
for program in runsc podman runc chromium git curl; do
	PATH="$PATH:/usr/sbin" command -v "$program" >/dev/null || missing="$missing $program"
done
[ -x /usr/bin/python3 ] || missing="$missing python3"
[ "$(id -u)" = 0 ] || command -v newuidmap >/dev/null || missing="$missing uidmap" # for podman without root
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo="sudo -n"
echo "Installing what the sandbox's tests need:$missing"
# shellcheck disable=SC2086 # both are lists of words
if ! { $sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing; }; then
	echo "Could not install them. Do so yourself (on Debian: sudo apt-get install$missing), or run only the tests that need none: go test ./..." >&2
	exit 1
fi
