#!/usr/bin/env bash
# Tells Bazel which commit it is building, for --version.
set -euo pipefail
echo "STABLE_COMMIT $(git describe --always --abbrev=12 --dirty=-modified 2>/dev/null || echo unknown)"
