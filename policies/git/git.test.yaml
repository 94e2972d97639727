# Run with: callgate test policies/git
callers:
  dev: {roles: [developer]}
  rae: {roles: [reader]}
  guest: {roles: []}

tests:
  - name: reading needs a role
    steps:
      - {as: rae, call: git_status, args: {repo_path: .}, expect: ok}
      - {as: guest, call: git_status, args: {repo_path: .}, expect: forbidden}
      - {as: rae, call: git_diff_unstaged, args: {repo_path: .}, expect: ok}
      - {as: guest, call: git_diff_unstaged, args: {repo_path: .}, expect: forbidden}
      - {as: rae, call: git_diff_staged, args: {repo_path: .}, expect: ok}
      - {as: guest, call: git_diff_staged, args: {repo_path: .}, expect: forbidden}
      - {as: rae, call: git_diff, args: {repo_path: ., target: HEAD~1}, expect: ok}
      - {as: guest, call: git_diff, args: {repo_path: ., target: HEAD~1}, expect: forbidden}
      - {as: rae, call: git_log, args: {repo_path: ., start_timestamp: 2 weeks ago}, expect: ok}
      - {as: guest, call: git_log, args: {repo_path: ., start_timestamp: 2 weeks ago}, expect: forbidden}
      - {as: rae, call: git_show, args: {repo_path: ., revision: 'HEAD~2:src/app.py'}, expect: ok}
      - {as: guest, call: git_show, args: {repo_path: ., revision: 'HEAD~2:src/app.py'}, expect: forbidden}
      - {as: rae, call: git_branch, args: {repo_path: ., branch_type: all, contains: null}, expect: ok}
      - {as: guest, call: git_branch, args: {repo_path: ., branch_type: all, contains: null}, expect: forbidden}

  - name: changing needs the higher role
    steps:
      - {call: git_add, args: {repo_path: ., files: [.gitignore, .env.example, 'app/[id].tsx']}, expect: ok}
      - {as: rae, call: git_add, args: {repo_path: ., files: [.gitignore, .env.example, 'app/[id].tsx']}, expect: forbidden}
      - {call: git_commit, args: {repo_path: ., message: Fix}, expect: ok}
      - {as: rae, call: git_commit, args: {repo_path: ., message: Fix}, expect: forbidden}
      - {call: git_create_branch, args: {repo_path: ., branch_name: fix/größe}, expect: ok}
      - {as: rae, call: git_create_branch, args: {repo_path: ., branch_name: fix/größe}, expect: forbidden}
      - {call: git_checkout, args: {repo_path: ., branch_name: fix/größe}, expect: ok}
      - {as: rae, call: git_checkout, args: {repo_path: ., branch_name: fix/größe}, expect: forbidden}

  - name: the same add and commit can be new work
    steps:
      - {call: git_add, args: {repo_path: ., files: [.]}, expect: ok}
      - {call: git_commit, args: {repo_path: ., message: wip}, expect: ok}
      - {call: git_add, args: {repo_path: ., files: [.]}, expect: ok}
      - {call: git_commit, args: {repo_path: ., message: wip}, expect: ok}

  - name: a loop is stopped
    steps:
      - {call: git_status, args: {repo_path: .}, times: 30, expect: ok}
      - {call: git_status, args: {repo_path: .}, expect: repeat_limit}

  - name: no argument becomes an option
    steps:
      - {call: git_diff, args: {repo_path: ., target: --output=notes.txt}, expect: invalid_arguments}
      - {call: git_show, args: {repo_path: ., revision: --output=notes.txt}, expect: invalid_arguments}
      - {call: git_log, args: {repo_path: ., end_timestamp: --all}, expect: invalid_arguments}
      - {call: git_branch, args: {repo_path: ., branch_type: all, contains: -D}, expect: invalid_arguments}
      - {call: git_add, args: {repo_path: ., files: [--force]}, expect: invalid_arguments}
      - {call: git_add, args: {repo_path: ., files: [':/']}, expect: invalid_arguments}
      - {call: git_add, args: {repo_path: ., files: ['.en*']}, expect: invalid_arguments}
      - {call: git_checkout, args: {repo_path: ., branch_name: -f}, expect: invalid_arguments}
      - {call: git_checkout, args: {repo_path: ., branch_name: .}, expect: invalid_arguments}
      - {call: git_create_branch, args: {repo_path: ., branch_name: -D}, expect: invalid_arguments}
      - {call: git_create_branch, args: {repo_path: ., branch_name: a/../../../config}, expect: denied, rule: branch-name}

  - name: secrets are neither staged nor shown
    steps:
      - {call: git_add, args: {repo_path: ., files: [a.py, .ENV]}, expect: denied, rule: stage-secret}
      - {call: git_add, args: {repo_path: ., files: [.env.example, .env.local]}, expect: denied, rule: stage-secret}
      - {call: git_add, args: {repo_path: ., files: [.git/hooks/pre-commit]}, expect: denied, rule: stage-secret}
      - {call: git_show, args: {repo_path: ., revision: 'HEAD:.env'}, expect: denied, rule: secret-in-history}
      - {call: git_show, args: {repo_path: ., revision: 'HEAD:api/.env.local'}, expect: denied, rule: secret-in-history}
      - {call: git_show, args: {repo_path: ., revision: 'HEAD:.env.example'}, expect: ok}
      - {call: git_status, args: {repo_path: app/.Git/modules}, expect: denied, rule: inside-git}

  - name: the user confirms each reset
    steps:
      - {call: git_reset, args: {repo_path: .}, expect: approval_required, rule: confirm-reset}
      - {approve: last, as: dev}
      - {call: git_reset, args: {repo_path: .}, expect: ok}
      - {call: git_reset, args: {repo_path: .}, expect: approval_required}

  - name: a commit whose answer was lost waits a minute
    steps:
      - {call: git_commit, args: {repo_path: ., message: Fix}, handler: timeout, expect: outcome_unknown}
      - {call: git_commit, args: {repo_path: ., message: Fix}, expect: outcome_unknown}
      - {wait: 61s}
      - {call: git_commit, args: {repo_path: ., message: Fix}, expect: ok}

  - name: the user confirms commits past 300 an hour
    steps:
      - {call: git_commit, args: {repo_path: ., message: Part 1}, times: 30, expect: ok}
      - {call: git_commit, args: {repo_path: ., message: Part 2}, times: 30, expect: ok}
      - {call: git_commit, args: {repo_path: ., message: Part 3}, times: 30, expect: ok}
      - {call: git_commit, args: {repo_path: ., message: Part 4}, times: 30, expect: ok}
      - {call: git_commit, args: {repo_path: ., message: Part 5}, times: 30, expect: ok}
      - {call: git_commit, args: {repo_path: ., message: Part 6}, times: 30, expect: ok}
      - {call: git_commit, args: {repo_path: ., message: Part 7}, times: 30, expect: ok}
      - {call: git_commit, args: {repo_path: ., message: Part 8}, times: 30, expect: ok}
      - {call: git_commit, args: {repo_path: ., message: Part 9}, times: 30, expect: ok}
      - {call: git_commit, args: {repo_path: ., message: Part 10}, times: 30, expect: ok}
      - {call: git_commit, args: {repo_path: ., message: More}, expect: approval_required}
