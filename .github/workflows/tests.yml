name: tests

on:
  push:
  pull_request:
  workflow_dispatch:
  schedule:
    - cron: "17 4 1 * *" # monthly, against the newest dependencies

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 75
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      CONSTRAINTS: ${{ github.event_name != 'schedule' && 'constraints.txt' || '' }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - run: git config --global --add safe.directory '*'
      - run: bash .ci/run
