use serde_json::json;

use super::*;

fn binding(spec: Value) -> Binding {
    Binding::new("app", Some("shop"), serde_json::from_value(spec).unwrap())
}

fn credentials() -> JsonObject {
    let credentials = json!({
        "user": "ann", "password": "p@ss w/rd\"", "port": 5432, "big": 9007199254740993_u64, "tls": true, "none": null,
        "hosts": ["a", "b", "c"], "my-key": {"a.b": 1, "z": "<"},
        "nodes": [{"name": "n1", "role": "primary", "weight": 2}, {"name": "n2", "weight": 10}],
    });
    serde_json::from_value(credentials).unwrap()
}

fn text(content: &Content, key: &str) -> String {
    String::from_utf8(content.data[key].0.clone()).unwrap()
}

fn result_of(spec: Value) -> Result<String, String> {
    let content = render(&binding(spec), credentials(), &BTreeMap::new());
    content.map(|content| text(&content, "out")).map_err(|error| error.to_string())
}

fn jsonpath(expression: &str) -> Result<String, String> {
    result_of(json!({"secretTransforms": [{"addKey": {"key": "out", "jsonPathExpression": expression}}]}))
}

fn template(text: &str) -> Result<String, String> {
    result_of(json!({"secretTemplate": {"data": {"out": text}}}))
}

#[test]
fn values_are_stored_as_the_go_release_stores_them_but_integers_exactly() {
    let content = render(&binding(json!({})), credentials(), &BTreeMap::new()).unwrap();
    assert_eq!(
        ["user", "port", "big", "tls", "none", "hosts", "my-key"].map(|key| text(&content, key)),
        ["ann", "5432", "9007199254740993", "true", "null", r#"["a","b","c"]"#, r#"{"a.b":1,"z":"\u003c"}"#]
    );
    assert_eq!((content.type_.as_str(), content.data.len()), ("Opaque", credentials().len()));
}

#[test]
fn transforms_run_in_order_then_the_template_then_type_and_provider() {
    let binding = binding(json!({
        "secretTransforms": [
            {"renameKey": {"from": "user", "to": "name"}, "removeKey": {"key": "port"}},
            {"renameKey": {"from": "absent", "to": "port"}},
            {"addKeysFrom": {"secretRef": {"name": "extra"}}},
            {"addKey": {"key": "who", "jsonPathExpression": "{.name}@{.region}", "stringValue": "unused"}},
            {"addKey": {"key": "raw", "jsonPathExpression": null, "stringValue": null, "value": "/wA="}},
            {"renameKey": {"from": "raw", "to": "name"}},
            {"removeKey": {"key": "region"}},
        ],
        "secretTemplate": {"labels": {"app": "shop"}, "data": {"url": "db://{{ .who }}:{{ .port }}"}},
        "type": "postgresql", "provider": "acme",
    }));
    let extra = Source { namespace: "shop".into(), name: "extra".into() };
    assert_eq!(sources(&binding), [extra.clone()].into());
    assert_eq!(check(&binding.spec).errors, []);
    let given = || serde_json::from_value(json!({"user": "ann", "port": 1, "region": "us"})).unwrap();
    let read = [(extra, [("region".into(), ByteString(b"eu".into()))].into())].into();
    let content = render(&binding, given(), &read).unwrap();
    assert_eq!(content.data.keys().collect::<Vec<_>>(), ["name", "port", "provider", "type", "url", "who"]);
    assert_eq!(["url", "type", "provider"].map(|key| text(&content, key)), ["db://ann@eu:1", "postgresql", "acme"]);
    assert_eq!(content.data["name"].0, [0xff, 0]);
    assert_eq!((&*content.type_, &*content.labels["app"]), ("servicebinding.io/postgresql", "shop"));

    let error = render(&binding, given(), &BTreeMap::new()).err().unwrap();
    assert_eq!(error.to_string(), "spec.secretTransforms[2]: there is no Secret shop/extra");
}

#[test]
fn jsonpath_is_kubectls_dialect() {
    for (expression, expected) in [
        ("db://{.user}@{.hosts[0]}:{ $.port }", "db://ann@a:5432"),
        ("{.hosts[-1]} {.hosts[1:]} {.hosts[::2]} {.hosts[0,1]} {.hosts[7:]}", "c b c a c a b "),
        (r#"{.my-key.a\.b}{['my-key']["a.b"]}"#, "11"),
        ("{.nodes[*].name}|{..role}|{.my-key.*}", "n1 n2|primary|1 <"),
        (r#"{.nodes[?(@.role=="primary")].name}{.nodes[?(@.weight > 2)].name}{.nodes[?(@.role)].name}"#, "n1n2n1"),
        (r#"{range .nodes[*]}{.name}={.weight}{"\n"}{end}"#, "n1=2\nn2=10\n"),
        ("{range .hosts[*]}{@},{end}", "a,b,c,"),
        ("{.hosts} {.my-key} {.none} {.big} {.tls}", "[a b c] map[a.b:1 z:<] <nil> 9007199254740993 true"),
    ] {
        assert_eq!(jsonpath(expression).as_deref(), Ok(expected), "{expression}");
    }
}

#[test]
fn templates_escape_for_where_the_value_goes() {
    for (text, expected) in [
        ("db://{{.user}}:{{ .password | urlencode }}@{{ .hosts[0] }}", "db://ann:p%40ss%20w%2Frd%22@a"),
        (r#"{"p":{{ .password|json }},"n":{{ .port|json }}}"#, r#"{"p":"p@ss w/rd\"","n":5432}"#),
        ("{{ .user | base64 | json }} {{ .hosts }}", r#""YW5u" ["a","b","c"]"#),
        (r#"{{ "\u00e9" }} {{ .nodes[*]['name','weight'] }}"#, "é n1 n2 2 10"),
        (r#"{{ "{{" }} é }}"#, "{{ é }}"),
    ] {
        assert_eq!(template(text).as_deref(), Ok(expected), "{text}");
    }
}

#[test]
fn errors_name_the_cause_and_no_value() {
    let doubling = vec![json!({"addKey": {"key": "user", "jsonPathExpression": "{.user}{.user}"}}); 64];
    for (result, words) in [
        (jsonpath("{.usr}"), r#"spec.secretTransforms[0]: the credentials have no key "usr", only "big""#),
        (jsonpath("{.password.x}"), r#"no key "x""#),
        (jsonpath("{.hosts[3]}"), "no item [3]"),
        (jsonpath("{user}"), "starts with a dot, such as .host, at character 2"),
        (jsonpath("{range .hosts[*]}"), "expected {end} at the end"),
        (jsonpath(&"{range .}".repeat(9000)), "nest 8 deep"),
        (jsonpath(&format!("{{.hosts[{}0]}}", "*,".repeat(99_000))), "more than 200000 steps"),
        (result_of(json!({"secretTransforms": doubling})), "more than 4 MiB"),
        (template("{{ .password | upper }}"), r#"spec.secretTemplate.data[out]: there is no filter "upper""#),
        (template("{{ .password"), "expected }} at the end"),
        (template(&format!("{{{{ .password {} }}}}", "| base64".repeat(999))), "more than 4 MiB"),
        (template(&"x".repeat(MAX_SECRET_BYTES)), "larger than the 1 MiB"),
        (result_of(json!({"secretTransforms": [{"renameKey": {"from": "user", "to": "a/b"}}]})), r#"key "a/b" must"#),
    ] {
        let error = result.unwrap_err();
        assert!(error.contains(words) && !error.contains("p@ss"), "{error}");
    }
}

#[test]
fn no_expression_panics() {
    let pieces =
        "{ } {{ }} . .. [ ] [?( )] @ $ * : , - 0 99999999999999999999 \" ' \\ | == é hosts nodes range end json";
    let pieces: Vec<&str> = pieces.split(' ').collect();
    let mut dice = fastrand::Rng::with_seed(1);
    let mut rendered = 0;
    for _ in 0..10_000 {
        let path: String = (0..dice.usize(..7)).map(|_| pieces[dice.usize(..pieces.len())]).collect();
        rendered += usize::from(jsonpath(&format!("{{.hosts{path}}}")).is_ok());
        rendered += usize::from(template(&format!("{{{{.nodes[{path}]}}}}")).is_ok());
    }
    assert!(rendered > 1000, "only {rendered} expressions got past the parser");
}

#[test]
fn admission_finds_each_mistake_at_its_field() {
    let spec = json!({
        "secretTransforms": [
            {}, {"addKey": {"key": "a b", "jsonPathExpression": "{.a"}}, {"renameKey": {"to": "b"}},
            {"addKeysFrom": {}}, {"removeKey": {}},
        ],
        "secretTemplate": {
            "data": {"type": "x", "url": "{{ host }}"},
            "labels": {"a": "not a value"},
            "annotations": {"servicecatalog.k8s.io/checksum": "0"},
        },
        "type": "a/b",
    });
    assert_eq!(
        check(&binding(spec).spec).errors.iter().map(|error| &*error.field).collect::<Vec<_>>(),
        [
            "spec.secretTransforms[0]",
            "spec.secretTransforms[1].addKey.key",
            "spec.secretTransforms[1].addKey.jsonPathExpression",
            "spec.secretTransforms[2].renameKey.from",
            "spec.secretTransforms[3].addKeysFrom.secretRef.name",
            "spec.secretTransforms[4].removeKey.key",
            "spec.secretTemplate.data[url]",
            "spec.secretTemplate.annotations",
            "spec.secretTemplate.labels",
            "spec.secretTemplate.data[type]",
            "spec.type",
        ]
    );
}
