#!/usr/bin/env bash
# Resolve package.xml with rosdep for each ROS distribution, and write what it gives to
# test/libraries/rosdep.txt. Needs rosdep on PATH, and no ROS.
# Usage: check_rosdep.sh [A CHECKOUT OF ros/rosdistro]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
rules=https://raw.githubusercontent.com/ros/rosdistro/master
[ $# = 0 ] || rules=file://$(realpath "$1")

# A database of its own, so that the user's stays as it is.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export ROS_HOME=$work ROSDEP_SOURCE_PATH=$work ROSDISTRO_INDEX_URL=$rules/index-v4.yaml
export ROS_PYTHON_VERSION=3
printf 'yaml %s\n' "$rules"/rosdep/{base,python}.yaml >"$work/rules.list"
mkdir "$work/package" && cp "$root/package.xml" "$work/package"

echo "# Written by scripts/check_rosdep.sh: the distribution, a key, and its packages." >"$work/result"
for pair in humble:jammy jazzy:noble kilted:noble lyrical:resolute; do
  export ROS_DISTRO=${pair%:*}
  rosdep update --rosdistro "$ROS_DISTRO" >/dev/null
  mapfile -t keys < <(rosdep keys --from-paths "$work/package" | sort)
  rosdep resolve --os "ubuntu:${pair#*:}" "${keys[@]}" |
    awk -v distro="$ROS_DISTRO" -F'[][]' '/^#ROSDEP/ {key = $2} !/^#/ {print distro, key, $0}' \
      >>"$work/result"
done
mv "$work/result" "$root/test/libraries/rosdep.txt"
