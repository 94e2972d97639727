name: callgate
description: Check and test a callgate policy, and show what a change to it allows.
branding: {icon: shield, color: green}

inputs:
  policy:
    description: The policy's file or folder.
    required: true
  tests:
    description: A test file or a folder of them, or "none". By default, the policy's folder.
    default: ""
  base:
    description: The commit or branch to compare with. By default, what the pull request or push builds on.
    default: >-
      ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha
      || (!github.event.created && github.event.before) || github.event.repository.default_branch }}
  fail-on:
    description: With "wider", fail unless the change is proved to allow nothing new.
    default: ""
  strict:
    description: With "true", fail on warnings too.
    default: "false"

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.15"
        update-environment: false

    - id: install
      name: Install callgate
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/callgate"
        "$RUNNER_TEMP/callgate/bin/pip" install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"

    - id: review
      name: Check, test and diff the policy
      shell: bash
      env:
        POLICY: ${{ inputs.policy }}
        TESTS: ${{ inputs.tests }}
        BASE: ${{ inputs.base }}
        FAIL_ON: ${{ inputs.fail-on }}
        STRICT: ${{ inputs.strict }}
      run: |
        callgate="$RUNNER_TEMP/callgate/bin/callgate"
        report="$RUNNER_TEMP/callgate-diff.md"
        errors="$RUNNER_TEMP/callgate-diff.err"
        status=0

        if [ -z "$POLICY" ]; then
          echo "::error::the input 'policy' is required"
          exit 2
        fi
        case "$STRICT" in
          true) strict=--strict ;;
          false) strict= ;;
          *) echo "::error::the input 'strict' is either true or false"; exit 2 ;;
        esac
        "$callgate" check --format github ${strict:+"$strict"} -- "$POLICY" || status=$?

        # What follows prints policy text, which the runner must not read as commands.
        resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$resume"
        trap 'echo "::$resume::"' EXIT

        if [ -z "$TESTS" ]; then
          if [ -d "$POLICY" ]; then TESTS=$POLICY; else TESTS=$(dirname -- "$POLICY"); fi
        fi
        if [ "$TESTS" != none ]; then
          "$callgate" test -- "$TESTS" || status=$?
        fi

        # A submodule's checkout is shallow too. If a fetch fails, diff says whether the policy needs it.
        fetch_submodules() (
          git ls-tree -rz --full-tree --end-of-options "$1" | while IFS= read -r -d '' entry; do
            [[ $entry == 160000* ]] || continue
            directory=$(git rev-parse --show-toplevel)/${entry#*$'\t'}
            read -r _ _ commit _ <<<"$entry"
            [ -e "$directory/.git" ] || continue
            (
              cd "$directory" || exit
              git cat-file -e "$commit" 2>/dev/null || git fetch --quiet --no-tags --depth=1 origin "$commit"
              fetch_submodules "$commit"
            ) </dev/null
          done
        )

        compare() {
          # A checkout is shallow by default, so it may lack the base.
          if ! git rev-parse --quiet --verify --end-of-options "$BASE^{commit}" >/dev/null; then
            git fetch --quiet --no-tags --depth=1 --end-of-options origin "$BASE" || return 2
            BASE=$(git rev-parse FETCH_HEAD)
          fi
          fetch_submodules "$BASE"
          "$callgate" diff "--base=$BASE" --format markdown ${FAIL_ON:+"--fail-on=$FAIL_ON"} -- "$POLICY"
        }
        compare >"$report" 2>"$errors" || status=$?
        cat "$report" "$errors"

        if [ ! -s "$report" ]; then
          { printf 'callgate could not compare the policies.\n\n'; sed 's/^/    /' "$errors"; } >"$report"
        fi
        # GitHub drops a summary of over 1 MiB.
        LC_ALL=C awk '(size += length + 1) > 1000000 { print "\nCut short: the log has the rest."; exit } 1' \
          "$report" >>"$GITHUB_STEP_SUMMARY"
        exit "$status"
