#!/bin/sh
# install-debian-packages.sh PACKAGE...: as root on Debian, install those that are missing.
# Elsewhere do nothing: whatever needs one of them says so.
set -eu

command -v apt-get >/dev/null || exit 0

missing=
for package; do
    status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) || true
    [ "$status" = installed ] || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ]; then
    echo "Some packages are missing. To get them: sudo apt-get install$missing" >&2
    exit 0
fi

# Debian starts a daemon on installing it, unless this program forbids it.
policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
    trap 'rm -f "$policy"' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' >"$policy"
    chmod 755 "$policy"
fi

echo "Installing Debian's packages:$missing"
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
# shellcheck disable=SC2086
apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=300 $missing >/dev/null
