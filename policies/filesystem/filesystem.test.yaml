# Run with: callgate test policies/filesystem
callers:
  dev: {roles: [editor]}
  rae: {roles: [reader]}
  guest: {roles: []}

tests:
  - name: reading needs a role
    steps:
      - {as: rae, call: list_allowed_directories, args: {}, expect: ok}
      - {as: guest, call: list_allowed_directories, args: {}, expect: forbidden}
      - {as: rae, call: list_directory, args: {path: src}, expect: ok}
      - {as: guest, call: list_directory, args: {path: src}, expect: forbidden}
      - {as: rae, call: list_directory_with_sizes, args: {path: src}, expect: ok}
      - {as: guest, call: list_directory_with_sizes, args: {path: src}, expect: forbidden}
      - {as: rae, call: directory_tree, args: {path: src}, expect: ok}
      - {as: guest, call: directory_tree, args: {path: src}, expect: forbidden}
      - {as: rae, call: search_files, args: {path: src, pattern: '*.py'}, expect: ok}
      - {as: guest, call: search_files, args: {path: src, pattern: '*.py'}, expect: forbidden}
      - {as: rae, call: get_file_info, args: {path: a.txt}, expect: ok}
      - {as: guest, call: get_file_info, args: {path: a.txt}, expect: forbidden}
      - {as: rae, call: read_text_file, args: {path: a.txt, head: 5}, expect: ok}
      - {as: guest, call: read_text_file, args: {path: a.txt, head: 5}, expect: forbidden}
      - {as: rae, call: read_file, args: {path: a.txt}, expect: ok}
      - {as: guest, call: read_file, args: {path: a.txt}, expect: forbidden}
      - {as: rae, call: read_media_file, args: {path: a.png}, expect: ok}
      - {as: guest, call: read_media_file, args: {path: a.png}, expect: forbidden}
      - {as: rae, call: read_multiple_files, args: {paths: [a.txt, .gitignore]}, expect: ok}
      - {as: guest, call: read_multiple_files, args: {paths: [a.txt, .gitignore]}, expect: forbidden}

  - name: changing needs the higher role
    steps:
      - {call: create_directory, args: {path: src}, expect: ok}
      - {as: rae, call: create_directory, args: {path: src}, expect: forbidden}
      - {call: write_file, args: {path: a.txt, content: a}, expect: ok}
      - {as: rae, call: write_file, args: {path: a.txt, content: a}, expect: forbidden}
      - {call: edit_file, args: {path: a.txt, edits: [{oldText: a, newText: b}]}, expect: ok}
      - {as: rae, call: edit_file, args: {path: a.txt, edits: [{oldText: a, newText: b}]}, expect: forbidden}

  - name: a file can go back to what it was
    steps:
      - {call: write_file, args: {path: a.txt, content: a}, expect: ok}
      - {call: edit_file, args: {path: a.txt, edits: [{oldText: a, newText: b}]}, expect: ok}
      - {call: read_text_file, args: {path: a.txt}, expect: ok}
      - {call: write_file, args: {path: a.txt, content: a}, expect: ok}
      - {call: edit_file, args: {path: a.txt, edits: [{oldText: a, newText: b}]}, expect: ok}
      - {call: read_text_file, args: {path: a.txt}, expect: ok}

  - name: a loop is stopped, until something changes
    steps:
      - {call: read_text_file, args: {path: a.txt}, times: 20, expect: ok}
      - {call: read_text_file, args: {path: a.txt}, expect: repeat_limit}
      - {call: write_file, args: {path: a.txt, content: a}, expect: ok}
      - {call: read_text_file, args: {path: a.txt}, expect: ok}

  - name: secrets are out of reach
    steps:
      - {call: read_text_file, args: {path: /app/.env}, expect: denied, rule: secret}
      - {call: read_media_file, args: {path: tls/Server.KEY}, expect: denied, rule: secret}
      - {call: write_file, args: {path: .git/hooks/pre-commit, content: a}, expect: denied, rule: secret}
      - {call: read_file, args: {path: .env.production}, expect: denied, rule: env-variant}
      - {call: read_file, args: {path: .env.example}, expect: ok}
      - {call: read_multiple_files, args: {paths: [a.txt, .env]}, expect: denied, rule: secret-among-files}
      - {call: move_file, args: {source: .env, destination: a.txt}, expect: denied, rule: move-secret}
      - {call: move_file, args: {source: a.txt, destination: .git/config}, expect: denied, rule: move-secret}

  - name: the user confirms a move
    steps:
      - {call: move_file, args: {source: a.txt, destination: b.txt}, expect: approval_required, rule: confirm-move}
      - {approve: last, as: dev}
      - {call: move_file, args: {source: a.txt, destination: b.txt}, expect: ok}

  - name: the user confirms a file that runs later
    steps:
      - {call: write_file, args: {path: .github/workflows/ci.yml, content: a}, expect: approval_required, rule: runs-later}
      - {approve: last, as: dev}
      - {call: write_file, args: {path: .github/workflows/ci.yml, content: a}, expect: ok}

  - name: the user confirms writes past 1000 an hour
    steps:
      - {call: write_file, args: {path: a.txt, content: a}, handler: transient, times: 1000, expect: tool_unavailable}
      - {call: write_file, args: {path: b.txt, content: a}, expect: approval_required}

  - name: the user confirms edits to one file past 600 an hour
    steps:
      - {call: edit_file, args: {path: a.txt, edits: [{oldText: a, newText: b}]}, handler: transient, times: 600, expect: tool_unavailable}
      - {call: edit_file, args: {path: a.txt, edits: [{oldText: a, newText: b}]}, expect: approval_required}
      - {call: edit_file, args: {path: b.txt, edits: [{oldText: a, newText: b}]}, expect: ok}
