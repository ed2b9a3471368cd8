- name: the 202 waits for no subscriber, and one that fails for good is not the producer's failure
  steps:
    - brokers: {default: {delivery: {retry: 0}}}
    - triggers: {hangs: {}, fails: {}, works: {}}
    - answer: {hangs: [{delay: 3600}], fails: [500]}
    - send: [{id: e1}]
      status: 202
    - received: {hangs: [e1], fails: [e1], works: [e1]}

- name: a long error body is cut to fit the dead letter
  steps:
    - brokers: {default: {delivery: {deadLetterSink: {uri: $SINK/dead}}}}
    - triggers: {a: {}}
    - answer: {a: [{status: 500, text: abc, repeat: 500000}]}
    - send: [{id: e1}, {id: e2}]
    - received: {dead: [{id: "~e[12]", times: 2, knativeerrorcode: "500", knativeerrordata: "~(YWJj){256}"}]}

- name: retries do not multiply around a reply loop
  steps:
    - brokers: {default: {delivery: {retry: 2}}}
    - triggers: {echo: {}}
    - answer: {echo: [{reply: {type: again}}]}
    - send: [{id: e1, knativebrokerttl: 6}]
    - received: {echo: [e1, {id: "~reply-.*", times: 4}]}
    - send: [{id: e2, knativebrokerttl: 1}]
      status: 400

- name: a reply cannot raise its own hop count
  steps:
    - brokers: {default: {}}
    - triggers: {echo: {}}
    - answer: {echo: [{reply: {type: again, knativebrokerttl: 200}}]}
    - send: [{id: e1, knativebrokerttl: 3}]
    - received: {echo: [e1, {id: "~reply-.*", knativebrokerttl: null}]}

- name: a Trigger follows its subscriber when the address moves, whatever the kind's plural
  steps:
    - brokers: {default: {}}
    - create: Mailbox/box
      status: {address: {url: $SINK/old}}
    - triggers: {a: {subscriber: {ref: {apiVersion: check.example/v1, kind: Mailbox, name: box}}}}
    - patch: Mailbox/box
      status: {addresses: [{name: http, url: $SINK/new}]}
    - expect: Trigger/a
      status: {subscriberUri: $SINK/new}
    - send: [{id: e1}]
    - received: {old: [], new: [e1]}

- name: events are kept while a subscriber has no address
  steps:
    - brokers: {default: {delivery: {retry: 0}}}
    - create: Depot/box
      status: {address: {url: $SINK/a}}
    - triggers: {a: {subscriber: {ref: {apiVersion: check.example/v1, kind: Depot, name: box}}}}
    - delete: Depot/box
    - expect: Trigger/a
      conditions: {Ready: False, SubscriberResolved: False}
    - send: [{id: e1}]
    - received: {a: []}
    - create: Depot/box
      status: {address: {url: $SINK/b}}
    - received: {a: [], b: [e1]}

- name: a Trigger whose Broker never existed says so, and takes it back if the Broker is another's
  steps:
    - triggers: {a: {}}
      wait: false
    - expect: Trigger/a
      conditions: {Ready: False BrokerDoesNotExist, BrokerReady: False BrokerDoesNotExist}
    - brokers: {default: {metadata: {annotations: {eventing.knative.dev/broker.class: Kafka}}}}
      wait: false
    - expect: Trigger/a
      status: {conditions: null}

- name: a 2xx answer whose body is no event is a delivery, and an event in a 202 is no reply
  steps:
    - brokers: {default: {delivery: {retry: 2, deadLetterSink: {uri: $SINK/dead}}}}
    - triggers: {chatty: {}, broken: {}, late: {}}
    - answer:
        chatty: [{status: 200, text: thanks}]
        broken: [{reply: {type: null}}]
        late: [{status: 202, reply: {type: unwanted}}]
    - send: [{id: e1}]
    - received: {chatty: [e1], broken: [e1], late: [e1], dead: []}

- name: a redirect is a failure, and is not followed
  steps:
    - brokers: {default: {delivery: {retry: 2, deadLetterSink: {uri: $SINK/dead}}}}
    - triggers: {a: {filter: {attributes: {id: e1}}}, b: {filter: {attributes: {id: e2}}}}
    - answer: {a: [{status: 302, headers: {Location: $SINK/there}}], b: [{status: 307, headers: {Location: $SINK/there}}]}
    - send: [{id: e1}, {id: e2}]
    - received: {a: [e1], b: [e2], there: [], dead: [{id: e1, knativeerrorcode: "302"}, {id: e2, knativeerrorcode: "307"}]}

- name: an empty value in exact matches only itself, and cesql that is no boolean matches nothing
  steps:
    - brokers: {default: {}}
    - triggers: {empty: {filters: [{exact: {note: ""}}]}, number: {filters: [{cesql: "1 + 1"}]}}
    - send: [{id: e1}, {id: e2, note: x}, {id: e3, structured: true, note: ""}]
      status: 202
    - received: {empty: [e3], number: []}

- name: filters see decoded headers, and a query string does not hide the Broker
  steps:
    - brokers: {default: {}}
    - triggers: {a: {filter: {attributes: {subject: a b}}}}
    - {request: POST, path: "/$NS/default?from=webhook", event: {id: e1, subject: a%20b}, answered: {status: 202}}
    - received: {a: [{id: e1, subject: a b}]}

- name: a new Trigger of an old name is not sent what the old one was owed
  steps:
    - brokers: {default: {delivery: {retry: 1, backoffPolicy: exponential, backoffDelay: PT1H}}}
    - triggers: {a: {}}
    - answer: {a: [503]}
    - send: [{id: e1}]
    - received: {a: [e1]}
    - delete: Trigger/a
    - triggers: {a: {subscriber: {uri: $SINK/b}}}
    - send: [{id: e2}]
    - received: {a: [e1], b: [e2]}

- name: misspelt fields, deep filters and unreachable schemes are refused
  steps:
    - refused:
        - triggers: {a: {filtr: {attributes: {type: x}}}}
        - triggers: {a: {delivery: {retries: 3}}}
        - triggers: {a: {filters: [{all: [{exakt: {type: x}}]}]}}
        - triggers: {a: {filter: {attributes: {count: 3}}}}
        - triggers: {a: {filters: [{not: {not: {not: {not: {not: {not: {not: {not: {not: {not: {not: {not: {not: {not: {not: {not: {exact: {a: b}}}}}}}}}}}}}}}}}}]}}
        - triggers: {a: {subscriber: {uri: "ftp://files.example/in"}}}
        - triggers: {a: {subscriber: {uri: $SINK/a, CACerts: not a certificate}}}
        - triggers: {a: {broker: "", brokerRef: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: default}}}
        - triggers: {a: {metadata: {annotations: {knative.dev/dependency: "{"}}}}

- name: a Broker is not ready until its dead letter sink resolves
  steps:
    - brokers: {default: {delivery: {deadLetterSink: {ref: {apiVersion: check.example/v1, kind: Depot, name: dead}}}}}
      wait: false
    - expect: Broker/default
      conditions: {Ready: False, DeadLetterSinkResolved: False}
      metadata: {annotations: {eventing.knative.dev/creator: admin, eventing.knative.dev/lastModifier: admin}}
    - create: Depot/dead
      status: {address: {url: $SINK/dead}}
    - ready: [Broker/default]

- name: one Broker can be the subscriber of another's Trigger
  steps:
    - brokers: {default: {}, second: {}}
    - triggers:
        bridge: {subscriber: {ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: second}}}
        a: {broker: second}
    - send: [{id: e1}]
    - received: {a: [e1]}

- name: a Broker that subscribes to itself reaches the hop limit
  steps:
    - brokers: {default: {}}
    - triggers: {loop: {subscriber: {ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: default}}}, a: {}}
    - send: [{id: e1, knativebrokerttl: 5}]
    - received: {a: [{id: e1, times: 4, knativebrokerttl: null}]}

- name: a ref may name a group in place of a version
  config: {config-features: {kreference-group: enabled}}
  steps:
    - brokers: {default: {}}
    - create: Depot/box
      status: {addresses: [{name: first, url: $SINK/first}, {name: second, url: $SINK/second}]}
    - triggers: {a: {subscriber: {ref: {group: check.example, kind: Depot, name: box, address: second}}}}
    - expect: Trigger/a
      status: {subscriberUri: $SINK/second}
