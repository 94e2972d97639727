# For mcp-server-git. A reader looks at a repository; a developer also stages, commits and changes branch.
#
#   callgate serve --policy policies/git --role developer --store sqlite:///callgate.db \
#     -- mcp-server-git --repository .
#
# Always pass --repository: it is what keeps the server out of the other repositories on the machine.
version: 1

roles:
  reader: {}
  developer: {includes: [reader]}

session: {max_calls: 3000, every: 1h, max_failures: 10}

defaults:
  roles: [reader]
  retry: read_only
  timeout: 30s
  # Files are edited where this policy cannot see, so the same status, add and commit may be new work each time.
  repeat: {max: 30, within: 10m, reset: true}
  audit: {show: [args.repo_path]}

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

# History may hold a key under any file name, so keys of well-known shapes are hidden in what comes back.
x-no-keys: &no-keys
  patterns:
    - '(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)'
    - '\b(AKIA|ASIA)[A-Z0-9]{16}\b'
    - '\b(gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk_live_)[A-Za-z0-9_-]{20,}'

# No value that reaches git's command line may start with a dash, where it would be read as an option.
x-arguments:
  - &repository {type: string, pattern: '^[^-].*$', maxLength: 4096, description: The repository's folder.}
  - &revision {type: string, pattern: '^[^-:\s][^:\s]*$', maxLength: 255, description: 'A branch, tag or commit.'}
  - &optional-revision {<<: *revision, type: [string, "null"]}
  - &context {type: integer, minimum: 0, maximum: 1000, default: 3, description: Unchanged lines around each change.}
  - &time {type: [string, "null"], pattern: '^[A-Za-z0-9@][A-Za-z0-9 :+.,/-]*$', maxLength: 64}

tools:
  git_status:
    description: Say which files are staged, changed or untracked.
    schema:
      type: object
      properties:
        repo_path: *repository
      required: [repo_path]

  git_diff_unstaged:
    description: Show the changes that are not staged yet.
    schema:
      type: object
      properties:
        repo_path: *repository
        context_lines: *context
      required: [repo_path]
    output: *no-keys

  git_diff_staged:
    description: Show what the next commit would hold.
    schema:
      type: object
      properties:
        repo_path: *repository
        context_lines: *context
      required: [repo_path]
    output: *no-keys

  git_diff:
    description: Compare the working files with a branch, tag or commit.
    schema:
      type: object
      properties:
        repo_path: *repository
        target: *revision
        context_lines: *context
      required: [repo_path, target]
    output: *no-keys

  git_log:
    description: List commits, newest first.
    schema:
      type: object
      properties:
        repo_path: *repository
        max_count: {type: integer, minimum: 1, maximum: 1000, default: 10}
        start_timestamp: {<<: *time, description: 'The earliest time, such as 2030-01-31 or 2 weeks ago.'}
        end_timestamp: {<<: *time, description: The latest time.}
      required: [repo_path]
    output: *no-keys

  git_show:
    description: Show a commit with its changes, or a file as it was, given as REVISION:PATH.
    schema:
      type: object
      properties:
        repo_path: *repository
        revision: {type: string, pattern: '^[^-:\s][^:\s]*(:.*)?$', maxLength: 4096}
      required: [repo_path, revision]
    output: *no-keys
    rules:
      - id: secret-in-history
        when: {any: [{args.revision: *secret}, {args.revision: *env-variant}]}
        unless: {args.revision: {matches: '^[^:]+:([\w-]+/)*[.]env[.](example|sample|template)$'}}
        then: deny
        message: That path holds secrets or git's own files. Do not try another way to it.

  git_branch:
    description: List branches, optionally by whether they hold a commit.
    schema:
      type: object
      properties:
        repo_path: *repository
        branch_type: {type: string, enum: [local, remote, all]}
        contains: *optional-revision
        not_contains: *optional-revision
      required: [repo_path, branch_type]

  git_add:
    description: Stage files or folders for the next commit.
    schema:
      type: object
      properties:
        repo_path: *repository
        files:
          type: array
          minItems: 1
          maxItems: 1000
          # No options, pathspec magic (:/) or wildcards.
          items: {type: string, pattern: '^[^-:*?][^*?]*$', maxLength: 4096}
      required: [repo_path, files]
    roles: [developer]
    retry: idempotent
    audit: {show: [args.repo_path, args.files]}
    rules:
      - id: stage-secret
        when:
          any:
            - args.files: {some: *secret}
            - args.files: {some: *disguised}
            - args.files: {some: {<<: *env-variant, not_in: [.env.example, .env.sample, .env.template]}}
        then: deny
        message: That path holds secrets or git's own files. Do not try another way to it.
      # Staging a folder takes whatever .gitignore lets through. This only logs it; remove `mode` to ask the user.
      - id: stage-everything
        when: {args.files: {some: {matches: '^[./]+$'}}}
        then: approve
        mode: shadow
        message: This stages every file that is not ignored.

  git_commit:
    description: Commit what is staged.
    schema:
      type: object
      properties:
        repo_path: *repository
        message: {type: string, minLength: 1, maxLength: 20000}
      required: [repo_path, message]
    roles: [developer]
    # The server refuses a commit with nothing staged, so after a lost answer it is soon safe to try again.
    retry: {class: side_effecting, unknown_for: 1m}
    timeout: 5m  # the repository's hooks run
    limits:
      - {id: commits-per-repository, max: 300, every: 1h, per: args.repo_path, then: approve}

  git_create_branch:
    description: Make a branch, without changing to it.
    schema:
      type: object
      properties:
        repo_path: *repository
        branch_name: {type: string, pattern: '^[^-\s:~^?*\[\\][^\s:~^?*\[\\]*$', maxLength: 255}
        base_branch: {<<: *optional-revision, description: Where it starts; the current branch by default.}
      required: [repo_path, branch_name]
    roles: [developer]
    retry: {class: idempotent, attempts: 1}
    audit: {show: [args.repo_path, args.branch_name]}
    rules:
      # A branch is a file under .git/refs/heads, and `..` would put it elsewhere.
      - id: branch-name
        when: {args.branch_name: {matches: '[.][.]|^[./]|^HEAD$'}}
        then: deny
        message: That is not a name for a branch.

  git_checkout:
    description: Change to another branch. Git refuses if that would lose changes.
    schema:
      type: object
      properties:
        repo_path: *repository
        # Not `.` or `./src`, which git would take as files whose changes are to be discarded.
        branch_name: {<<: *revision, pattern: '^[^-.:/*\s][^:*\s]*$'}
      required: [repo_path, branch_name]
    roles: [developer]
    retry: {class: idempotent, attempts: 1}
    audit: {show: [args.repo_path, args.branch_name]}

  git_reset:
    description: Unstage everything, once the user confirms. The working files stay as they are.
    schema:
      type: object
      properties:
        repo_path: *repository
      required: [repo_path]
    roles: [developer]
    retry: idempotent
    rules:
      - id: confirm-reset
        then: approve
        message: This unstages everything, including what you staged yourself.

rules:
  - id: inside-git
    when: {args.repo_path: {ignore_case: true, matches: '(^|[/\\])[.]git[. ]*([/\\:]|$)'}}
    then: deny
    message: Give the repository's own folder, not one inside .git.
