# Claude Code and Codex change often. This finds a break before a user does.
name: Newest hosts

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
      - run: cargo xtask newest-hosts
      - run: cargo xtask test --full
