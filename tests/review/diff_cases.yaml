# For each key of the grammar, edits and what diff must say of them. Each is also tried backwards.
# A case is [old, new, directions]. Under "tool", and the sections inside one, they are the keys of one tool.
# A fourth item gives the directions backwards where they are not the opposite, as when stored state is lost.
tool:
  description: [[{description: a}, {description: b}, []]]
  schema:
    - [{schema: {properties: {n: {type: number, maximum: 5}}}}, {schema: {properties: {n: {type: number, maximum: 6}}}}, [wider]]
    - [{schema: {properties: {n: {enum: [1, 2]}}}}, {schema: {properties: {n: {enum: [2, 3]}}}}, [wider, narrower]]
    - [{schema: {properties: {n: {const: 1}}}}, {schema: {properties: {n: {const: true}}}}, [wider, narrower]]
    - [{schema: {properties: {n: {}}}}, {schema: {properties: {n: {}, m: {}}}}, [wider]]
    - [{schema: {properties: {n: {}}}}, {schema: {properties: {n: {}}, additionalProperties: false}}, []]
    - [{schema: {properties: {n: {type: integer, minimum: 1}}}},
       {schema: {properties: {n: {$ref: "#/$defs/n"}}, $defs: {n: {type: integer, exclusiveMinimum: 0, title: N}}}}, []]
    - [{schema: {properties: {n: {$ref: "#/$defs/n"}}, $defs: {n: {type: string, maxLength: 3}}}},
       {schema: {properties: {n: {$ref: "#/$defs/n"}}, $defs: {n: {type: string, maxLength: 4}}}}, [wider]]
    # A default that nothing reads only says which calls are repeats.
    - [{schema: {properties: {n: {default: 1}}}}, {schema: {properties: {n: {}}}}, [wider], [wider, narrower]]
    - [{schema: {properties: {n: {type: integer, default: 9}}}, rules: &over5 [{id: r, when: {args.n: {gt: 5}}, then: deny}]},
       {schema: {properties: {n: {type: integer, default: 1}}}, rules: *over5}, [wider], [wider, narrower]]
    - [{schema: {properties: {n: {type: integer, default: 2}}}, rules: *over5},
       {schema: {properties: {n: {type: integer, default: 1}}}, rules: *over5}, [wider], [wider]]
    - [{schema: {properties: {n: {type: integer, default: 2}}}, rules: *over5, repeat: &ignoring {ignore: [args.n]}},
       {schema: {properties: {n: {type: integer, default: 1}}}, rules: *over5, repeat: *ignoring}, []]
    - [{schema: {properties: {n: {type: integer}}}}, {schema: {properties: {n: {type: integer, default: null}}}}, []]
    - [{schema: {properties: {n: {}}}}, {schema: {properties: {n: {}, m: {default: 1}}}, repeat: {ignore: [args.m]}}, [wider]]
    - [{schema: {properties: {l: {type: array, items: {type: object, properties: {n: {default: 9}}}}}},
        rules: &items [{id: r, when: {"args.l[*].n": {some: {gt: 5}}}, then: deny}]},
       {schema: {properties: {l: {type: array, items: {type: object, properties: {n: {default: 1}}}}}}, rules: *items}, [undecided]]
    - [{schema: {properties: {n: {type: integer, default: 9}}}, limits: &sum [{max: 50, every: 1h, sum: args.n}]},
       {schema: {properties: {n: {type: integer, default: 1}}}, limits: *sum}, [undecided]]
    - [{schema: {properties: {n: {type: integer}}}, limits: *sum},
       {schema: {properties: {n: {type: integer, default: 1}}}, limits: *sum}, [wider], [wider, narrower]]
    - [{schema: {properties: {n: {type: integer, maximum: 60}}}, limits: *sum},
       {schema: {properties: {n: {type: integer, maximum: 70}}}, limits: *sum}, []]
    - [{schema: {properties: {n: {type: [integer, string]}}}, coerce: true, rules: *over5},
       {schema: {properties: {n: {type: integer}}}, coerce: true, rules: *over5}, [undecided]]
    - [{schema: {properties: {l: {type: array, items: {type: [integer, string]}}}}, coerce: true,
        rules: &any5 [{id: r, when: {args.l: {some: {gt: 5}}}, then: deny}]},
       {schema: {properties: {l: {type: array, items: {type: integer}}}}, coerce: true, rules: *any5}, [undecided]]
  roles:
    - [{roles: [boss]}, {roles: [agent]}, [wider]]
    - [{roles: [agent]}, {roles: [agent, boss]}, []]
    - [{roles: [agent]}, {roles: ["*"]}, [wider]]
    - [{roles: []}, {roles: [intern]}, [wider]]
    - [{roles: [agent]}, {roles: [intern]}, [wider, narrower]]
  retry:
    - [{retry: side_effecting, repeat: &same {max: 1, reset: false}}, {retry: idempotent, repeat: *same}, [wider]]
    - [{retry: read_only}, {retry: idempotent}, [wider]]
    - [{retry: side_effecting}, {retry: read_only}, [wider, narrower]]
  repeat: [[{repeat: 3}, {repeat: 4}, [wider]], [{}, {repeat: {max: 5, within: 600s}}, []]]
  timeout: [[{timeout: 1s}, {timeout: 2s}, [wider]], [{timeout: 1m}, {timeout: 60s}, []]]
  concurrency: [[{concurrency: 20}, {}, [wider]], [{}, {concurrency: 100}, [wider, narrower]]]
  rules:
    - [{rules: *over5}, {}, [wider]]
    # These refuse only calls with no session id.
    - [{rules: [{id: r, unless: {session.called: {present: true}}, then: deny}]}, {}, [wider]]
    - [{rules: [{id: r, when: {session.called: {has: u}, not: {session.called: {has: u}}}, then: deny}]}, {}, [wider]]
    - [{rules: [{id: r, when: {args.n: {in: [1, 2]}}, then: deny}]},
       {rules: [{id: a, when: {args.n: {eq: 2}}, then: deny}, {id: b, when: {args.n: {eq: 1}}, then: deny}]}, []]
    - [{rules: [{id: r, when: {args.n: {gt: 5}}, then: deny}, {id: s, when: {args.n: {gt: 9}}, then: approve}]},
       {rules: *over5}, []]
  limits:
    - [{limits: [&rate {max: 5, every: 1m}]}, {}, [wider]]
    - [{limits: [*rate, &slow {max: 9, every: 1h}]}, {limits: [*slow, *rate]}, []]
    - [{limits: [*rate]}, {limits: [*rate, *rate]}, []]
    - [{limits: [*rate, *slow]}, {limits: [{max: 10, every: 1h}, *rate]}, [wider]]
  approvers: [[{approvers: [boss], rules: &ask [{id: r, then: approve}]}, {approvers: [agent], rules: *ask}, [wider]]]
  idempotency:
    - [{retry: side_effecting, schema: &id {properties: {s: {type: string}}, required: [s]}, idempotency: {key: [args.s]}},
       {retry: side_effecting, schema: *id}, [wider]]
    - [{retry: side_effecting, schema: &text {properties: {s: {type: string}, note: {type: string}}, required: [s]}, idempotency: {key: [args.s]}},
       {retry: side_effecting, schema: *text}, [wider], [wider, narrower]]
  breaker: [[{breaker: {failures: 3}}, {}, [wider]]]
  fallback: [[{}, {fallback: null}, [wider]], [{fallback: 1}, {fallback: true}, [undecided]]]
  marks:
    - [{marks: [web], rules: &tainted [{id: r, when: {session.marks: {has: web}}, then: deny}]}, {rules: *tainted}, [wider]]
    - [{rules: &vetted [{id: r, unless: {session.marks: {has: ok}}, then: deny}]}, {marks: [ok], rules: *vetted}, [wider]]
    - [{rules: *tainted}, {marks: [other], rules: *tainted}, []]
  remember:
    - [{remember: {x: args.s}, rules: &mine [{id: r, unless: {args.s: {same_as: session.x}}, then: approve}]},
       {remember: {x: result.s}, rules: *mine}, [undecided]]
    - [{}, {remember: {x: args.s}}, []]
  checks: [[{checks: [{use: a}]}, {}, [wider]]]
  coerce: [[{}, {coerce: true}, [wider]]]
  output: [[{output: {redact: [a]}}, {}, [wider]]]
  audit: [[{}, {audit: {show: [args.s]}}, [wider]]]
retry:
  class: [[{retry: {class: read_only}}, {retry: read_only}, []]]
  attempts: [[{}, {retry: {class: read_only, attempts: 4}}, [wider]]]
  attempt_timeout: [[{retry: {class: read_only, attempt_timeout: 1s}}, {}, [wider]]]
  unknown_for: [[{retry: side_effecting}, {retry: {class: side_effecting, unknown_for: 1h}}, [wider]]]
repeat:
  max: [[{}, {repeat: {max: 6}}, [wider]]]
  within: [[{}, {repeat: {within: 1m}}, [wider]]]
  ignore: [[{repeat: {ignore: [args.s]}}, {}, [wider], [wider, narrower]]]
  reset: [[{repeat: {reset: false}}, {}, [wider], [wider, narrower]]]
  then:
    - [{}, {repeat: {then: approve}}, [wider], [wider, narrower]]
    - [{retry: idempotent}, {retry: idempotent, repeat: {then: approve}}, [wider]]
concurrency:
  max: [[{concurrency: {max: 1}}, {concurrency: {max: 2}}, [wider]]]
  per:
    - [{concurrency: 2}, {concurrency: {max: 2, per: tenant}}, [wider], [wider, narrower]]
    - [{concurrency: {max: 2, per: caller.id}}, {concurrency: {max: 2, per: caller}}, [wider], [wider]]
    - [{concurrency: {max: 32, per: caller}}, {}, [wider], []]
  wait: [[{concurrency: 2}, {concurrency: {max: 2, wait: 3s}}, [wider]]]
approval:
  roles: [[{approvers: {roles: [boss]}, repeat: {then: approve}}, {repeat: {then: approve}}, [wider, narrower]]]
  ttl: [[{rules: *ask}, {approvers: {ttl: 1h}, rules: *ask}, [wider], [wider, narrower]]]
idempotency:
  key: [[{retry: side_effecting, idempotency: {key: [args.s]}},
         {retry: side_effecting, idempotency: {key: [args.s, args.n]}}, [wider], [wider, narrower]]]
  ttl: [[{retry: side_effecting, idempotency: {key: [args.s]}},
         {retry: side_effecting, idempotency: {key: [args.s], ttl: 1h}}, [wider]]]
breaker:
  failures: [[&three {breaker: {failures: 3}}, {breaker: {failures: 4}}, [wider]]]
  within: [[*three, {breaker: {failures: 3, within: 1s}}, [wider]]]
  cooldown: [[*three, {breaker: {failures: 3, cooldown: 1s}}, [wider]]]
  per: [[*three, {breaker: {failures: 3, per: session}}, [wider], [wider, narrower]]]
check:
  use: [[{checks: [{use: a}]}, {checks: [{use: b}]}, [wider, narrower]]]
  with: [[{checks: [{use: a, with: {x: 1}}]}, {checks: [{use: a, with: {x: true}}]}, [undecided]]]
output:
  redact: [[{output: {redact: [a, b]}}, {output: {redact: [a]}}, [wider]]]
  patterns: [[{output: {patterns: [a+]}}, {}, [wider]]]
  max_size: [[{output: {max_size: 1KB}}, {output: {max_size: 2KB}}, [wider]]]
audit:
  show: [[{audit: {show: [args.s]}}, {audit: {show: [args.s, args.n]}}, [wider]]]
rule:
  id: [[{rules: *ask}, {rules: [{id: other, then: approve}]}, []]]
  when: [[{rules: *over5}, {rules: [{id: r, when: {args.n: {gt: 6}}, then: deny}]}, [wider]]]
  unless: [[{rules: *over5}, {rules: [{id: r, when: {args.n: {gt: 5}}, unless: {caller.roles: {has: boss}}, then: deny}]}, [wider]]]
  then: [[{rules: *over5}, {rules: [{id: r, when: {args.n: {gt: 5}}, then: approve}]}, [wider]]]
  mode: [[{rules: *ask}, {rules: [{id: r, then: approve, mode: shadow}]}, [wider]]]
  message: [[{rules: *ask}, {rules: [{id: r, then: approve, message: Wait.}]}, []]]
  approvers:
    - [{rules: [{id: r, then: approve, approvers: [boss]}]}, {rules: *ask}, [wider, narrower]]
    - [{rules: [{id: r, then: approve, approvers: [boss]}]}, {approvers: [boss], rules: *ask}, []]
    - [{rules: &both [{id: r, then: approve}, &second {id: s, then: approve, approvers: [boss]}]}, {rules: [*second]}, [wider]]
    - [{rules: *both}, {rules: *both, approvers: [boss]}, [wider, narrower]]
limit:
  id:
    - [&anonymous {limits: [*rate]}, &limited {limits: [{id: x, max: 5, every: 1m}]}, [], [wider]]
    - [*limited, {limits: [{id: z, max: 5, every: 1m}]}, [wider], [wider]]
    - [*anonymous, {limits: [{id: x, max: 5, every: 2m}]}, [wider, narrower], [wider]]
    - [*anonymous, {limits: [{id: x, max: 4, every: 1m}]}, [narrower], [wider]]
    # Ids pair limits, even where the other pairing would show no change.
    - [{limits: [{id: x, max: 5, every: 1m}, {id: z, max: 9, every: 1m}]},
       {limits: [{id: z, max: 5, every: 1m}, {id: x, max: 9, every: 1m}]}, [wider, narrower]]
    # A limit that admits nothing has no count to lose.
    - [{limits: [{max: 0, every: 1m}]}, {limits: [{max: 0, every: 2m}]}, []]
  max: [[*anonymous, {limits: [{max: 6, every: 1m}]}, [wider]]]
  every:
    - [*limited, {limits: [{id: x, max: 5, every: 30s}]}, [wider]]
    - [{limits: [{id: x, max: 1, every: 12s}]}, *limited, [wider]]
    - [*limited, {limits: [{id: x, max: 9, every: 1h}]}, [wider, narrower]]
    - [*anonymous, {limits: [{max: 5, every: 30s}]}, [wider], [wider, narrower]]
    - [*anonymous, {limits: [{max: 5, every: 60s}]}, []]
    - [*anonymous, {limits: [{max: 5, every: 2m}, *rate]}, [narrower]]
  per:
    - [*anonymous, {limits: [{max: 5, every: 1m, per: args.s}]}, [wider, narrower]]
    - [*limited, {limits: [{id: x, max: 5, every: 1m, per: all}]}, [wider, narrower], [wider]]
    - [*limited, {limits: [{id: x, max: 5, every: 1m, per: caller.id}]}, [wider], [wider]]
  sum:
    - [*anonymous, {limits: [{max: 5, every: 1m, sum: args.n}]}, [wider, narrower]]
    - [*limited, {limits: [{id: x, max: 5, every: 1m, sum: args.n}]}, [wider, narrower]]
  when:
    - [*limited, {limits: [{id: x, max: 5, every: 1m, when: {args.n: {gt: 5}}}]}, [wider]]
    - [*anonymous, {limits: [{max: 5, every: 1m, when: {args.n: {gt: 5}}}]}, [wider], [wider, narrower]]
    # No call that this one counts can fit in it.
    - [&full {limits: [{id: x, max: 5, every: 1m, sum: args.n, when: {args.n: {gt: 9}}}]}, {}, [wider]]
    - [*full, {limits: [{id: x, max: 5, every: 1m, sum: args.n, when: {args.n: {gt: 20}}}]}, [wider]]
  unless: [[*limited, {limits: [{id: x, max: 5, every: 1m, unless: {caller.roles: {has: boss}}}]}, [wider]]]
  then:
    - [{retry: idempotent, limits: [*rate]}, {retry: idempotent, limits: [{max: 5, every: 1m, then: approve}]}, [wider]]
    - [*anonymous, {limits: [{max: 5, every: 1m, then: approve}]}, [wider], [wider, narrower]]
  mode: [[*anonymous, {limits: [{max: 5, every: 1m, mode: shadow}]}, [wider]]]

# Here they are what a rule allows: the `unless` of a rule that denies.
condition:
  any: [[{args.n: {eq: 1}}, {any: [{args.n: {eq: 1}}, {args.s: {eq: a}}]}, [wider]]]
  all: [[{all: [{args.n: {eq: 1}}, {args.s: {eq: a}}]}, {args.s: {eq: a}, args.n: {eq: 1}}, []]]
  not: [[{not: {args.n: {gt: 1}}}, {args.n: {lte: 1}}, []]]
  "*":
    - [{caller.level: {gt: 2}}, {caller.level: {gt: 1}}, [wider]]
    - [{session.marks: {has: a}, args.n: {gt: 2}}, {session.marks: {has: a}}, [wider]]
    - [{caller.tenant: {eq: a}}, {caller.id: {eq: a}}, [wider, narrower]]
    - [{caller.roles: {has: boss}}, {caller.roles: {has: agent}}, [wider]]
test:
  eq: [[{args.s: {eq: a}}, {args.s: {eq: b}}, [wider, narrower]]]
  ne: [[{args.n: {gt: 1}}, {args.n: {ne: 1}}, [wider]]]
  in: [[{args.s: {in: [a]}}, {args.s: {in: [b, a]}}, [wider]]]
  not_in: [[{args.s: {not_in: [a, b]}}, {args.s: {not_in: [a]}}, [wider]]]
  gt: [[{args.n: {gt: 2}}, {args.n: {gt: 1}}, [wider]]]
  gte: [[{args.n: {gte: 2}}, {args.n: {gt: 1}}, []]]
  lt: [[{args.n: {lt: 2}}, {args.n: {lt: 3}}, [wider]]]
  lte: [[{args.n: {lt: 2}}, {args.n: {lte: 2}}, [wider]]]
  matches: [[{args.s: {matches: "^[a-z]+$"}}, {args.s: {matches: "^[a-z]+"}}, [wider]]]
  starts_with: [[{args.s: {starts_with: ab}}, {args.s: {starts_with: a}}, [wider]]]
  ends_with: [[{args.s: {ends_with: "@a.com"}}, {args.s: {ends_with: a.com}}, [wider]]]
  has: [[{args.l: {has: a}}, {args.l: {some: {eq: a}}}, []]]
  present: [[{args.l: {has: a}}, {args.l: {present: true}}, [wider]]]
  each:
    - [{args.l: {each: {eq: a}}}, {args.l: {each: {in: [a, b]}}}, [wider]]
    - [{args.l: {each: {under: /a}}}, {args.l: {each: {under: [/a, /b]}}}, [wider]]
  some: [[{args.l: {some: {host_in: a.com}}}, {args.l: {some: {host_in: [a.com, b.com]}}}, [wider]]]
  same_as:
    - [{args.s: {same_as: caller.a}}, {caller.a: {same_as: args.s}}, []]
    - [{args.s: {same_as: caller.a}}, {args.s: {same_as: caller.b}}, [wider, narrower]]
  one_of: [[{args.s: {one_of: caller.a}}, {any: [{args.s: {one_of: caller.a}}, {args.s: {one_of: caller.b}}]}, [wider]]]
  under:
    - [{args.s: {under: /srv/data}}, {args.s: {under: /srv}}, [wider]]
    - [{args.s: {under: /srv/}}, {args.s: {under: /srv}}, []]
    - [{args.s: {under: /srv, ends_with: .md}}, {args.s: {under: /srv, matches: '\.(md|env)$'}}, [wider]]
  host_in:
    - [{args.s: {host_in: api.a.com}}, {args.s: {host_in: "*.a.com"}}, [wider]]
    - [{args.s: {host_in: a.com, ends_with: .md}}, {args.s: {host_in: a.com, matches: '\.(md|exe)$'}}, [wider]]
  ignore_case: [[{args.s: {eq: a}}, {args.s: {eq: a, ignore_case: true}}, [wider]]]

# Here they are top-level keys, of a policy with the tools t and u.
policy:
  version: [[{version: 1}, {version: "1"}, []]]
  include: [[{include: [extra.yaml]}, {}, [wider]], [{include: [extra.yaml]}, {rules: *over5}, []]]
  roles: [[{}, {roles: {agent: {}, boss: {includes: [agent]}, intern: {}, unused: {}}}, []]]
  defaults: [[{}, {defaults: {roles: [agent, intern]}}, [wider]]]
  tools: [[{}, {tools: {v: {}}}, [wider]], [{}, {tools: {v: {roles: []}}}, []]]
  rules: [[{rules: *over5}, {tools: {t: {rules: *over5}, u: {rules: *over5}}}, []]]
  limits: [[*limited, {tools: {t: *limited, u: *limited}}, [wider], [wider, narrower]]]
  session: [[{}, {session: {max_calls: 1000}}, []]]
role:
  includes:
    - [{}, {roles: {intern: {includes: [agent]}}}, [wider]]
    - [{rules: &audited [{id: r, unless: {caller.roles: {has: intern}}, then: approve}]},
       {rules: *audited, roles: {boss: {includes: [agent, intern]}}}, [wider]]
    - [{rules: &only [{id: r, unless: {caller.roles: {each: {ne: intern}}}, then: deny}], roles: {boss: {includes: [agent, intern]}}},
       {rules: *only}, [wider]]
    - [{rules: &asks [{id: r, then: approve, approvers: [intern]}]}, {rules: *asks, roles: {boss: {includes: [agent, intern]}}}, [wider]]
session:
  max_calls: [[{}, {session: {max_calls: 1001}}, [wider]]]
  every: [[{}, {session: {every: 1m}}, [wider]]]
  max_failures: [[{}, {session: {max_failures: 4}}, [wider]]]
  idle: [[{}, {session: {idle: 1h}}, [wider]], [{rules: *tainted}, {rules: *tainted, session: {idle: 1h}}, [undecided]]]
top-level rule:
  tools: [[{rules: *ask}, {rules: [{id: r, then: approve, tools: [t]}]}, [wider]]]
top-level limit:
  tools:
    - [*limited, {limits: [{id: x, max: 5, every: 1m, tools: [t]}]}, [wider]]
    - [*anonymous, {limits: [{max: 5, every: 1m, tools: [t]}]}, [wider], [wider, narrower]]
    - [{limits: [{max: 5, every: 1m, tools: [t]}]}, {tools: {t: *anonymous}}, []]
    - [{limits: [{id: x, max: 5, every: 1m, tools: [t]}]}, {tools: {t: *limited}}, [wider], [wider]]
selector:
  names:
    - [*limited, {limits: [{id: x, max: 5, every: 1m, tools: {names: [u, t]}}]}, []]
    - [*anonymous, {limits: [{max: 5, every: 1m, tools: {names: [u, t]}}]}, [wider], [wider]]
  retry: [[{rules: *ask, tools: &mixed {u: {retry: idempotent}}},
           {rules: [{id: r, then: approve, tools: {retry: [idempotent]}}], tools: *mixed}, [wider]]]
  except: [[{rules: *ask}, {rules: [{id: r, then: approve, tools: {except: [t]}}]}, [wider]]]
