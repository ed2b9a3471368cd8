- name: a Broker takes only tokens for its own audience, from its own namespace
  config: &oidc {config-features: {authentication-oidc: enabled}}
  steps:
    - brokers: {default: {}, other: {}}
    - triggers: {a: {}}
    - expect: Broker/default
      conditions: {EventPoliciesReady: True DefaultAuthorizationMode}
      status: {address: {audience: eventing.knative.dev/broker/$NS/default}, policies: null}
    - send: [{id: e1}]
      status: 401
    - send: [{id: e2, headers: {Authorization: Bearer not.a.token}}]
      status: 401
    - send: [{id: e3}]
      account: shop
      audience: eventing.knative.dev/broker/$NS/other
      status: 401
    - send: [{id: e4}]
      account: default/stranger
      status: 403
    - send: [{id: e5}]
      account: shop
    - received: {a: [{id: e5, headers: {authorization: null}}]}

- name: deliveries and dead letters carry a token of the Trigger for their own audience
  config: *oidc
  steps:
    - brokers: {default: {}}
    - triggers:
        a:
          subscriber: {uri: $SINK/a, audience: first}
          delivery: {deadLetterSink: {uri: $SINK/dead, audience: last}}
    - expect: Trigger/a
      conditions: {OIDCIdentityCreated: True}
      status:
        auth: {serviceAccountName: a-oidc-eventing.knative.dev-trigger}
        subscriberAudience: first
        deadLetterSinkAudience: last
    - expect: ServiceAccount/a-oidc-eventing.knative.dev-trigger
      metadata: {labels: {eventing.knative.dev/oidc: enabled}, ownerReferences: [{kind: Trigger, name: a}]}
    - answer: {a: [400]}
    - send: [{id: e1}]
      account: shop
    - received:
        a: [{id: e1, token: {aud: [first], sub: &a "system:serviceaccount:$NS:a-oidc-eventing.knative.dev-trigger"}}]
        dead: [{id: e1, token: {aud: [last], sub: *a}}]

- name: replies, and events for another Broker, go under the name of their Trigger
  config: *oidc
  steps:
    - brokers: {default: {}, second: {}}
    - triggers:
        a: {filter: {attributes: {type: question}}}
        bridge:
          filter: {attributes: {type: answer}}
          subscriber: {ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: second}}
        b: {broker: second}
    - create: EventPolicy/bridge
      spec:
        to: [{ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: second}}]
        from: [{ref: {apiVersion: eventing.knative.dev/v1, kind: Trigger, name: bridge}}]
    - expect: EventPolicy/bridge
      conditions: {Ready: True, AuthenticationEnabled: True, SubjectsResolved: True}
      spec: {from: [{ref: {namespace: $NS}}]}
      status: {from: ["system:serviceaccount:$NS:bridge-oidc-eventing.knative.dev-trigger"]}
    - expect: Broker/second
      conditions: {Ready: True}
      status: {policies: [{apiVersion: eventing.knative.dev/v1alpha1, name: bridge}]}
    - answer: {a: [{reply: {id: r1, type: answer}}]}
    - send: [{id: e0}]
      to: second
      account: shop
      status: 403
    - send: [{id: e1, type: question}]
      account: shop
    - received: {b: [r1]}

- name: an EventPolicy picks Brokers by label, senders by prefix and events by filter
  config: *oidc
  steps:
    - brokers: {default: {metadata: {labels: {tier: locked}}}, other: {}}
    - triggers: {a: {}}
    - create: EventPolicy/partners
      spec:
        to: [{selector: {apiVersion: eventing.knative.dev/v1, kind: Broker, matchLabels: {tier: locked}}}]
        from: [{sub: "system:serviceaccount:default:partner-*"}]
        filters: [{prefix: {type: order.}}]
    - expect: Broker/default
      status: {policies: [{name: partners}]}
    - send: [{id: e1, type: order.paid}]
      account: default/partner-1
    - send: [{id: e2, type: refund}]
      account: default/partner-1
      status: 403
    - send: [{id: e3, type: order.paid}]
      account: shop
      status: 403
    - send: [{id: e4}]
      to: other
      account: shop
    - delete: EventPolicy/partners
    - expect: Broker/default
      conditions: {EventPoliciesReady: True DefaultAuthorizationMode}
    - send: [{id: e5}]
      account: shop
    - received: {a: [e1, e5]}

- name: an EventPolicy without targets applies to every Broker, and follows its senders
  config: *oidc
  steps:
    - brokers: {default: {}}
    - create: EventPolicy/source
      spec: {from: [{ref: {apiVersion: check.example/v1, kind: Depot, name: source}}]}
    - expect: EventPolicy/source
      conditions: {Ready: False SubjectsNotResolved}
    - expect: Broker/default
      conditions: {Ready: False EventPoliciesNotReady}
    - create: Depot/source
      status: {auth: {serviceAccountNames: [one, two]}}
    - expect: Broker/default
      conditions: {Ready: True}
    - send: [{id: e1}]
      account: two
    - send: [{id: e2}]
      account: three
      status: 403

- name: an EventPolicy that makes no sense is refused
  config: *oidc
  steps:
    - refused:
        - {create: EventPolicy/p, spec: {from: [{}]}}
        - {create: EventPolicy/p, spec: {from: [{sub: "a*b"}]}}
        - {create: EventPolicy/p, spec: {from: [{sub: a, ref: {apiVersion: v1, kind: K, name: b}}]}}
        - {create: EventPolicy/p, spec: {to: [{}]}}
        - {create: EventPolicy/p, spec: {to: [{ref: {kind: Broker, name: default}}]}}
        - {create: EventPolicy/p, spec: {filters: [{cesql: "type ="}]}}

- name: an EventPolicy is refused while senders are not authenticated
  steps:
    - refused:
        - {create: EventPolicy/p, spec: {from: [{sub: "*"}]}}

- name: by default nobody may send under deny-all
  config: {config-features: {authentication-oidc: enabled, default-authorization-mode: deny-all}}
  steps:
    - brokers: {default: {}}
    - send: [{id: e1}]
      account: shop
      status: 403
