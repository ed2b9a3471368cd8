"""Where fuzzing starts, and what it has found. A finding goes under the verdict that is right for it."""

HEAD = "ce-specversion: 1.0\nce-id: 1\nce-source: /s\nce-type: t\n"
OLD_HEAD = HEAD.replace("1.0", "0.3")
OPENING = '{"specversion":"1.0","id":"1","source":"/s","type":"t"'
OLD_OPENING = OPENING.replace("1.0", "0.3")
KUBECONFIG = """\
current-context: c
contexts: [{name: c, context: {cluster: k, user: u, namespace: n1}}]
clusters: [{name: k, cluster: {%s}}]
users: [{name: u, user: {%s}}]
"""
SERVER = "server: 'https://a.invalid:6443/x'"

ACCEPTED = {
    "quantity": ["0", "500m", "-1.5Gi", "+.1n", "12e6", "1E-3", "8Ei", "9223372036854775807k", "1e1000", " 1. "],
    "selector": ["", "a=b,c!=d,e==", "example.com/a in (b, c,),!d", "a notin (b),c", "in in (in)"],
    "duration": ["0", "1h30m", "-1.5s", "+.5ms", "1ns2us3\N{MICRO SIGN}s", "2562047h47m16.854775807s"],
    "period": ["PT0.2S", "P1Y2M3W4DT5H6M7,5S", "+P0D"],
    "cesql": [
        "type = 'a' AND (source LIKE '/a%b_' OR subject NOT IN ('b', 1, TRUE)) XOR EXISTS id",
        "-a * 2 / 3 % 4 + INT('5') - ABS(-2147483648) >= LENGTH(TRIM(UPPER(LOWER(b)))) OR NOT BOOL(c)",
        'CONCAT_WS(\'-\', LEFT(a, 1), RIGHT(a, 2), SUBSTRING(a, -1), SUBSTRING(a, 1, 2)) <> CONCAT(STRING(1), "\\"")',
        "'b' = a AND a LIKE '%\\%' AND a IN ('%', 'b')",
    ],
    "binary_event": [
        HEAD + 'Content-Type: application/json\ntraceparent: 00-1-2-01\n\n{"a": [1, null]}',
        HEAD + 'ce-subject: "a\\"b%C3%A9"\nce-time: 2024-02-29T23:59:60.5+02:00\nContent-Type: text/xml\n\n<a/>',
        HEAD + "Content-Type: application/json\n\nnull",
        OLD_HEAD + "ce-datacontentencoding: base64\nContent-Type: text/plain\n\nx",
        OLD_HEAD + "ce-a: 100%\nKnative-A: b\n\n\0\1",
    ],
    "structured_event": [
        OPENING + ',"a":1,"b":true,"c":null,"d":1.5e3,"data":{"a":[1,"\\u00e9"]}}',
        OPENING + ',"time":"2024-05-06T07:08:09Z","subject":" %41\\n","datacontenttype":"text/plain","data":"a"}',
        "\ufeff" + OPENING + ',"data_base64":"AAE="}',
        OPENING + ',"datacontenttype":"text/plain ","data":"a"}',
        OPENING + ',"datacontenttype":"","data":"a"}',
        OLD_OPENING + ',"datacontentencoding":"base64","data":"AAE="}',
    ],
    "yaml": [
        "a: &x {b: [1, 0o17, 0x1F, 0b1, 017, 1_000, 1e3, -.5, y, ~, 12:30]}\n<<: [*x]\nc: *x",
        "---\n- |\n  d\n- >-\n  e\n...\n---\n",
        '{"a": ' + "9" * 30 + "}",
        "? !!str 1\n: !!int '2'\n1.5: !!binary YQ==\ntrue: !!float 1\n'<<': \"\\u00e9\\n\"\r\nb: !!null\n# c",
        '\ufeff{"a": [1.5, null, "\\ud83d\\ude00"]} {"b": {}}',
    ],
    "kubeconfig": [
        KUBECONFIG % (SERVER, "token: t"),
        KUBECONFIG
        % (f"{SERVER}, tls-server-name: b.invalid, proxy-url: 'http://u:p@[::1]:1'", "as: a, as-groups: [g]"),
        KUBECONFIG
        % (f"{SERVER}, extensions: [{{name: e, extension: 1}}]", "as: a, as-uid: b, as-user-extra: {c: [d]}"),
    ],
}

REFUSED = {
    "quantity": ["", "1K", "1e", "1e1001", "1000e1000", "9" * 126 + ".1", "\N{ARABIC-INDIC DIGIT ONE}"],
    "selector": ["a,", "a in b", "a>1", "-a=b", "a=b c", "a" * 1000],
    "duration": ["", "1", "1d", "2562048h"],
    "period": ["P", "PT", "-P1D", "P1S"],
    "cesql": ["(", "a LIKE b", "2147483648", "a_" * 500],
    "binary_event": ["", HEAD + "ce-a-b: c", HEAD + "Content-Type: application/cloudevents-batch+json\n\n[]"],
    "structured_event": [
        "[]",
        OPENING + ',"a":{}}',
        OPENING + ',"data":1,"data_base64":"AA=="}',
        OPENING + ',"datacontenttype":"Application/CloudEvents+json","data":{}}',
    ],
    "yaml": ["a: 1\na: 2", "*a", "a: .inf", "[a]: b", "%YAML 9.9\n---\na", '{"a": "\\ude00"}', "a: !%C0%80 b"],
    "kubeconfig": [
        "[]",
        "current-context: " + "a" * 1000,
        KUBECONFIG
        % (f"{SERVER}, certificate-authority-data: YQ==", "client-certificate-data: YQ==, client-key-data: YQ=="),
        KUBECONFIG % (SERVER, "exec: {apiVersion: client.authentication.k8s.io/v1, command: ./a, env: [{name: b}]}"),
        KUBECONFIG % (SERVER, "auth-provider: {name: oidc, config: {id-token: t}}, tokenFile: f, username: a"),
    ],
}


def as_bytes(entry):
    return entry if isinstance(entry, bytes) else entry.encode()
