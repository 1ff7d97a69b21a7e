# Copy this to .github/workflows/, and test_model.py to tests/.
name: model

on: pull_request

permissions:
  contents: read

env:
  MODEL: models/model.onnx
  SLOWDOWN_LIMIT: 5%

jobs:
  check:
    # For TensorRT, name a runner of your own that has the GPU to itself.
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          lfs: true

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      # The file lists pytest, and the path or Git URL of your copy of steadyrt.
      - name: Install
        run: python -m pip install -r requirements.txt

      # Both models then take turns on this runner, whose speed cancels out.
      - name: Check out the baseline
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          git worktree prune
          git worktree add --detach "$RUNNER_TEMP/base" "$BASE"
          echo "BASELINE=$RUNNER_TEMP/base/$MODEL" >> "$GITHUB_ENV"

      - name: Test
        run: python -m pytest tests/test_model.py --steadyrt-records="$RUNNER_TEMP/steadyrt"

      - name: Report
        if: ${{ !cancelled() }}
        run: |
          shopt -s nullglob
          records=("$RUNNER_TEMP"/steadyrt/*.json.gz)
          if (( ${#records[@]} )); then
            cd "$RUNNER_TEMP/steadyrt"
            steadyrt report "${records[@]}" --title "Checks of $MODEL" \
              --html report.html --markdown report.md --summary-csv summary.csv
            cat report.md >> "$GITHUB_STEP_SUMMARY"
          fi

      # To keep a history, add a step that uploads this file:
      #   bencher run --project PROJECT --adapter json_v0 --file "$RUNNER_TEMP/steadyrt/bencher.json"
      - name: Write the figures for Bencher
        if: ${{ !cancelled() }}
        run: |
          shopt -s nullglob
          records=("$RUNNER_TEMP"/steadyrt/*is_not_slower*.json.gz)
          if (( ${#records[@]} )); then
            steadyrt report "${records[@]}" --bencher "$RUNNER_TEMP/steadyrt/bencher.json"
          fi

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: steadyrt
          path: ${{ runner.temp }}/steadyrt
