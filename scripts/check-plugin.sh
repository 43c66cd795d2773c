#!/usr/bin/env bash
# Does what a plugin author does, beside the gadkit in .venv and outside the checkout.
set -euo pipefail
PATH="$(cd "$(dirname "$0")/.." && pwd)/.venv/bin:$PATH"
work=$(mktemp -d)
trap 'pip uninstall -y gadkit-contrast; rm -rf "$work"' EXIT
cd "$work"

gadkit plugins new contrast
pip install ./contrast
gadkit plugins check contrast
(cd contrast && pytest -q)
gadkit demo --out demo
gadkit fit --nodes demo/accounts.csv --edges demo/transactions.csv --label fraud --detector contrast --out run
test -s run/scores.csv
