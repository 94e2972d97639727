# For a coding agent whose tools you write. A reviewer reads; a developer also edits, builds, tests and commits.
#
# Paths are relative to the workspace. The handlers must:
#   - resolve them there, and not follow symbolic links out of it;
#   - leave secret and ignored files out of searches, and pass git its paths after `--`, as literal names;
#   - run commands in a sandbox without credentials, since a test runs whatever code the agent wrote.
version: 1

roles:
  reviewer: {}
  developer: {includes: [reviewer]}

# Every new edit starts the counts of repeats and failures again, so work can go on for as long as it is new.
# With nothing new, the eleventh identical edit or command is a loop. Going back to an earlier edit is not new.
session: {max_calls: 5000, every: 1h, max_failures: 10}

defaults:
  roles: [reviewer]
  retry: read_only
  timeout: 30s
  repeat: {max: 10, within: 2h, reset: true}
  audit: {show: [args.path]}

# Names are matched in any case and in every part of a path, so `.ENV`, `.env/.` and `a/../.git/config` are caught,
# as are the spellings that Windows folds together (`.env.`, `.env::$DATA`). Add your own names to the first list.
x-secret: &secret
  ignore_case: true
  matches: "(^|[/\\\\: ])(\
    [.]git|[.]git-credentials|[.]gitconfig|\
    [^/\\\\]*[.]env|[.]envrc|[.]netrc|[.]npmrc|[.]pypirc|[.]pgpass|\
    [.]ssh|[.]gnupg|[.]aws|[.]azure|[.]kube|[.]docker|\
    id_(rsa|dsa|ecdsa|ed25519)[^/\\\\]*|\
    [^/\\\\]*[.](pem|key|p12|pfx|ppk|jks|keystore|kdbx|tfstate)([.](bak|backup|old|orig))?|\
    (credentials|secrets?)[.](json|ya?ml|toml)\
    )[.~]*([/\\\\: ]|$)"
x-env-variant: &env-variant {ignore_case: true, matches: '(^|[/\\: ])[.]env[._-]'}  # .env.local, .env.production
# Other ways to spell those: a Windows short name (GIT~1), a control character, or a dot file with an invisible
# character, which some disks drop.
x-disguised: &disguised {matches: '\w~[0-9]([./\\]|$)|\p{Cc}|(^|[/\\])([.][^/\\]*\p{Cf}|\p{Cf}+[.])'}
x-env-template: &env-template {matches: '^(.*[/\\])?[.]env[.](example|sample|template)$'}
# Files that a shell, an editor, git, a CI service or an agent's host runs or obeys without being asked.
x-runs-later: &runs-later
  ignore_case: true
  matches: "(^|[/\\\\])(\
    [.]github|[.]gitlab-ci[.]yml|[.]circleci|Jenkinsfile|\
    [.]githooks|[.]husky|[.]pre-commit-config[.]yaml|[.]gitmodules|[.]gitattributes|\
    [.]vscode|[.]idea|[.]devcontainer|[.]claude|[.]cursor|[.]?mcp[.]json|\
    [.](bashrc|bash_profile|profile|zshrc|zshenv|zprofile)\
    )[. ]*([/\\\\:]|$)"

# Not applied to read_file: a model that wrote a redacted file back would destroy what was hidden.
x-no-keys: &no-keys
  patterns:
    - '(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)'
    - '\b(AKIA|ASIA)[A-Z0-9]{16}\b'
    - '\b(gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk_live_)[A-Za-z0-9_-]{20,}'

x-arguments:
  - &path {type: string, pattern: '^[^-:].*$', maxLength: 4096, description: Relative to the workspace.}
  - &folder {<<: *path, default: .}
  - &revision {type: string, pattern: '^[^-:\s][^:\s]*$', maxLength: 255}
  - &name {type: string, pattern: '^\w[\w./-]*$', maxLength: 255}

tools:
  read_file:
    description: Read a text file, or some of its lines.
    schema:
      type: object
      properties:
        path: *path
        offset: {type: integer, minimum: 0, description: Lines to skip.}
        limit: {type: integer, minimum: 1, description: The most lines to read.}
      required: [path]
    repeat: {max: 25, within: 2h}  # a file is read several times for each edit

  list_files:
    description: List the files below a folder.
    schema:
      type: object
      properties:
        path: *folder
        glob: {type: string, maxLength: 256}

  search:
    description: Find the lines that match a regular expression.
    schema:
      type: object
      properties:
        pattern: {type: string, minLength: 1, maxLength: 1000}
        path: *folder
      required: [pattern]
    output: *no-keys

  edit_file:
    description: Replace one passage in a file.
    schema:
      type: object
      properties:
        path: *path
        old_text: {type: string, minLength: 1}
        new_text: {type: string}
      required: [path, old_text, new_text]
    roles: [developer]
    # An edit can apply twice, so it is never retried. After a lost answer, it waits a minute.
    retry: {class: side_effecting, unknown_for: 1m}
    limits:
      # Edits that are all different, and never end, stop to ask.
      - {id: edits-per-file, max: 600, every: 1h, per: args.path, then: approve}

  write_file:
    description: Make a file, or replace all of its content.
    schema:
      type: object
      properties:
        path: *path
        content: {type: string}
      required: [path, content]
    roles: [developer]
    retry: idempotent

  delete_file:
    description: Delete one file, once the user confirms.
    schema:
      type: object
      properties:
        path: *path
      required: [path]
    roles: [developer]
    retry: {class: idempotent, attempts: 1}
    rules:
      - id: confirm-delete
        then: approve
        message: This deletes a file.

  run_command:
    description: Run a command in the workspace. Any but a plain build, test or lint waits for the user.
    schema:
      type: object
      properties:
        command: {type: string, minLength: 1, maxLength: 4000}
      required: [command]
    roles: [developer]
    # One attempt. Not a side effect, or a test that hangs once would block every later run.
    retry: {class: idempotent, attempts: 1}
    timeout: 15m
    concurrency: {max: 4, per: caller}
    output: *no-keys
    audit: {show: [args.command]}
    rules:
      # Options are listed, because some run programs or delete folders (go test -exec, pytest --basetemp).
      # The other words are relative paths and test names, so no shell syntax gets through. Add your own commands.
      - id: unlisted-command
        unless:
          any:
            - args.command: {matches: '^make( -j ?[0-9]*)?( (all|build|test|check|lint))*$'}
            - args.command: {matches: '^(npm|pnpm|yarn) (test|(run )?(build|test|lint|typecheck))$'}
            - args.command: {matches: '^(mvn|gradle|[.]/mvnw|[.]/gradlew|dotnet) (build|compile|test|verify)$'}
            - args.command:
                matches: "^((python3? -m |uv run )?(pytest|mypy|ruff (check|format))|tsc|\
                  cargo (build|check|test|clippy|fmt)|go (build|test|vet))\
                  ( (-[qvxsk]+|-run|-race|--(lf|tb=\\w+|maxfail=\\d+|check|fix|strict|noEmit|release|workspace)|\
                  \"\\w[\\w ]*\"|[.]|[.]/[.]{3}|([.]/)?\\w[\\w:-]*([./][\\w:-]+)*(/|/[.]{3})?))*$"
        then: approve
        message: This is not one of the listed build and test commands.
      # A command can reach a file without naming it. This catches the plain cases; the sandbox must do the rest.
      - id: secret-in-command
        when: {any: [{args.command: *secret}, {args.command: *env-variant}]}
        then: deny
        message: That command names a file that holds secrets, or git's own files.

  git_status:
    description: Say which files are staged, changed or untracked.
    schema:
      type: object
      properties: {}
    audit: {}

  git_diff:
    description: Show changes that are not committed, or those since a revision.
    schema:
      type: object
      properties:
        path: *folder
        staged: {type: boolean}
        revision: *revision
    output: *no-keys

  git_log:
    description: List commits, newest first.
    schema:
      type: object
      properties:
        path: *folder
        max_count: {type: integer, minimum: 1, maximum: 1000}
    output: *no-keys

  git_add:
    description: Stage a file or folder.
    schema:
      type: object
      properties:
        path: *path
      required: [path]
    roles: [developer]
    retry: idempotent

  git_commit:
    description: Commit what is staged.
    schema:
      type: object
      properties:
        message: {type: string, minLength: 1, maxLength: 20000}
      required: [message]
    roles: [developer]
    retry: {class: side_effecting, unknown_for: 1m}
    timeout: 5m  # the repository's hooks run
    audit: {}

  git_switch:
    description: Change to a branch, or make a new one.
    schema:
      type: object
      properties:
        branch: *name
        create: {type: boolean}
      required: [branch]
    roles: [developer]
    retry: {class: idempotent, attempts: 1}
    audit: {show: [args.branch]}

  git_restore:
    description: Discard the uncommitted changes to a file or folder, once the user confirms.
    schema:
      type: object
      properties:
        path: *path
      required: [path]
    roles: [developer]
    retry: {class: idempotent, attempts: 1}
    rules:
      - id: confirm-restore
        then: approve
        message: This discards changes that were never committed.

  git_push:
    description: Push a branch to origin, once the user confirms. It is never forced.
    schema:
      type: object
      properties:
        branch: *name  # no `+main` or `:main`, which would force or delete
      required: [branch]
    roles: [developer]
    retry: {class: side_effecting, unknown_for: 1m}
    timeout: 5m
    audit: {show: [args.branch]}
    rules:
      - id: confirm-push
        then: approve
        message: This publishes commits.

rules:
  - id: workspace-only
    tools: &one-path {except: [run_command, git_status, git_commit, git_switch, git_push]}
    unless: {args.path: {under: .}}
    then: deny
    message: Give a path inside the workspace, relative to it and with forward slashes.
  - id: secret
    tools: *one-path
    when: {any: [{args.path: *secret}, {args.path: *disguised}]}
    then: deny
    message: That path holds secrets or git's own files. Do not try another way to it.
  - id: env-variant
    tools: *one-path
    when: {args.path: *env-variant}
    unless: {args.path: *env-template}
    then: deny
    message: That path holds secrets or git's own files. Do not try another way to it.
  - id: runs-later
    tools: [write_file, edit_file]
    when: {args.path: *runs-later}
    then: approve
    message: This file can make other programs run commands.
