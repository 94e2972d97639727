# Run with: callgate test policies/coding-agent
callers:
  dev: {roles: [developer]}
  rae: {roles: [reviewer]}
  guest: {roles: []}

tests:
  - name: reading needs a role
    steps:
      - {as: rae, call: read_file, args: {path: src/app.py}, expect: ok}
      - {as: guest, call: read_file, args: {path: src/app.py}, expect: forbidden}
      - {as: rae, call: list_files, args: {}, expect: ok}
      - {as: guest, call: list_files, args: {}, expect: forbidden}
      - {as: rae, call: search, args: {pattern: TODO}, expect: ok}
      - {as: guest, call: search, args: {pattern: TODO}, expect: forbidden}
      - {as: rae, call: git_status, args: {}, expect: ok}
      - {as: guest, call: git_status, args: {}, expect: forbidden}
      - {as: rae, call: git_diff, args: {revision: HEAD~1}, expect: ok}
      - {as: guest, call: git_diff, args: {revision: HEAD~1}, expect: forbidden}
      - {as: rae, call: git_log, args: {}, expect: ok}
      - {as: guest, call: git_log, args: {}, expect: forbidden}

  - name: changing needs the higher role
    steps:
      - {call: edit_file, args: {path: src/app.py, old_text: a, new_text: b}, expect: ok}
      - {as: rae, call: edit_file, args: {path: src/app.py, old_text: a, new_text: b}, expect: forbidden}
      - {call: write_file, args: {path: src/app.py, content: a}, expect: ok}
      - {as: rae, call: write_file, args: {path: src/app.py, content: a}, expect: forbidden}
      - {call: run_command, args: {command: pytest -q}, expect: ok}
      - {as: rae, call: run_command, args: {command: pytest -q}, expect: forbidden}
      - {call: git_add, args: {path: .}, expect: ok}
      - {as: rae, call: git_add, args: {path: .}, expect: forbidden}
      - {call: git_commit, args: {message: Fix}, expect: ok}
      - {as: rae, call: git_commit, args: {message: Fix}, expect: forbidden}
      - {call: git_switch, args: {branch: fix/total, create: true}, expect: ok}
      - {as: rae, call: git_switch, args: {branch: fix/total, create: true}, expect: forbidden}

  - name: builds and tests run
    steps:
      - {call: run_command, args: {command: 'make -j4 test'}, expect: ok}
      - {call: run_command, args: {command: 'npm run build'}, expect: ok}
      - {call: run_command, args: {command: 'python -m pytest -x tests/test_app.py::test_total --tb=short'}, expect: ok}
      - {call: run_command, args: {command: 'pytest -k "total and not slow"'}, expect: ok}
      - {call: run_command, args: {command: 'cargo test --workspace'}, expect: ok}
      - {call: run_command, args: {command: 'go test ./...'}, expect: ok}
      - {call: run_command, args: {command: 'ruff check .'}, expect: ok}

  - name: the user confirms any other command
    steps:
      - {call: run_command, args: {command: 'rm -rf build'}, expect: approval_required, rule: unlisted-command}
      - {call: run_command, args: {command: 'pytest; rm -r src'}, expect: approval_required, rule: unlisted-command}
      - {call: run_command, args: {command: 'pytest $(id)'}, expect: approval_required, rule: unlisted-command}
      - {call: run_command, args: {command: 'pytest --basetemp=src'}, expect: approval_required, rule: unlisted-command}
      - {call: run_command, args: {command: 'pytest ../other'}, expect: approval_required, rule: unlisted-command}
      - {call: run_command, args: {command: 'pytest a/../../other'}, expect: approval_required, rule: unlisted-command}
      - {call: run_command, args: {command: 'go test -exec sh'}, expect: approval_required, rule: unlisted-command}
      - {call: run_command, args: {command: 'make test deploy'}, expect: approval_required, rule: unlisted-command}
      - {call: run_command, args: {command: 'make test SHELL=x'}, expect: approval_required, rule: unlisted-command}
      - {call: run_command, args: {command: 'npm run deploy'}, expect: approval_required, rule: unlisted-command}
      - {call: run_command, args: {command: "pytest\nrm -r src"}, expect: approval_required}
      - {call: run_command, args: {command: npm install}, expect: approval_required, rule: unlisted-command}
      - {approve: last, as: dev}
      - {call: run_command, args: {command: npm install}, expect: ok}

  - name: failing tests are a loop only while nothing changes
    steps:
      - {call: run_command, args: {command: pytest -q}, handler: tool_error, times: 10, expect: tool_error}
      - {call: run_command, args: {command: pytest -q}, expect: repeat_limit}
      - {call: edit_file, args: {path: src/app.py, old_text: a, new_text: b}, expect: ok}
      - {call: run_command, args: {command: pytest -q}, expect: ok}

  - name: the user confirms edits to one file past 600 an hour
    steps:
      - {call: edit_file, args: {path: src/app.py, old_text: a, new_text: b}, handler: transient, times: 600, expect: tool_unavailable}
      - {call: edit_file, args: {path: src/app.py, old_text: a, new_text: b}, expect: approval_required}

  - name: a test that hung can be run again
    steps:
      - {call: run_command, args: {command: pytest -q}, handler: timeout, expect: timeout}
      - {call: run_command, args: {command: pytest -q}, expect: ok}

  - name: paths stay in the workspace and off secrets
    steps:
      - {call: read_file, args: {path: ../other/a.py}, expect: denied, rule: workspace-only}
      - {call: search, args: {pattern: a, path: /etc}, expect: denied, rule: workspace-only}
      - {call: read_file, args: {path: .Env}, expect: denied, rule: secret}
      - {call: write_file, args: {path: .git/hooks/pre-commit, content: a}, expect: denied, rule: secret}
      - {call: git_add, args: {path: .env.local}, expect: denied, rule: env-variant}
      - {call: read_file, args: {path: .env.example}, expect: ok}
      - {call: run_command, args: {command: 'cat .env'}, expect: denied, rule: secret-in-command}

  - name: no argument becomes an option
    steps:
      - {call: git_diff, args: {revision: --output=a}, expect: invalid_arguments}
      - {call: git_add, args: {path: --force}, expect: invalid_arguments}
      - {call: git_switch, args: {branch: -f}, expect: invalid_arguments}
      - {call: git_push, args: {branch: +main}, expect: invalid_arguments}

  - name: the user confirms what cannot be undone
    steps:
      - {call: delete_file, args: {path: src/app.py}, expect: approval_required, rule: confirm-delete}
      - {approve: last, as: dev}
      - {call: delete_file, args: {path: src/app.py}, expect: ok}
      - {call: git_restore, args: {path: src/app.py}, expect: approval_required, rule: confirm-restore}
      - {approve: last, as: dev}
      - {call: git_restore, args: {path: src/app.py}, expect: ok}
      - {call: git_push, args: {branch: main}, expect: approval_required, rule: confirm-push}
      - {approve: last, as: dev}
      - {call: git_push, args: {branch: main}, expect: ok}

  - name: the user confirms a file that runs later
    steps:
      - {call: write_file, args: {path: .vscode/tasks.json, content: a}, expect: approval_required, rule: runs-later}
      - {approve: last, as: dev}
      - {call: write_file, args: {path: .vscode/tasks.json, content: a}, expect: ok}
