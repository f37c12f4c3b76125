use serde_json::json;

use super::*;

fn render(expression: &str) -> Result<Vec<u8>, String> {
    let credentials = json!({
        "user": "ann", "hosts": ["a", "b"], "empty": [], "grid": [[1], [], [2]], "holes": [null], "none": null,
        "a": {"b": "nested"}, "a.b": "dotted", "c.d": "dotted", "e f": "spaced", "floats": [1234567.5, 0.00001, 2.0],
        "nodes": [{"name": "n1", "role": "primary", "weight": 2}, {"name": "n2", "role": "replica", "weight": 10, "zone": "z"}],
        "ids": [9007199254740992_i64, 9007199254740993_i64], "mixed": [1, "b", null],
    });
    JsonPath::parse(expression)?.render(&credentials, &mut Budget::new())
}

fn assert_results(cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        let result = render(expression).map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(result.as_deref(), Ok(*expected), "{expression}");
    }
}

#[test]
fn what_kubectl_accepts_gives_kubectls_result() {
    assert_results(&[
        ("{.nodes[0:2]['name','role']}", "n1 n2 primary replica"),
        (r#"{"\u00e9\x41\101"}"#, "éAA"),
        ("{['a.b']} {.a .b}", "nested nested"),
        ("{.grid[*][*]}", "1"),
        ("{.user.*}", "97 110 110"),
        ("{.hosts} {.a} {.none} {.floats[*]}", "[a b] map[b:nested] <nil> 1.2345675e+06 1e-05 2"),
        ("{range .holes[*]}{@}{end}", "<no value>"),
        ("{.ids[?(@==9007199254740993)]}", "9007199254740993"),
        ("{.nodes[?(@.name<@.role)].name}", "n1 n2"),
    ]);
    assert_eq!(render(r#"{"\xff"}"#), Ok(vec![0xff]));
}

#[test]
fn what_kubectl_rejects_but_has_one_meaning_is_accepted() {
    assert_results(&[
        (r#"{['c.d']} {["a.b"]} {['e f']}"#, "dotted dotted spaced"),
        ("{.hosts[0:9]}|{.hosts[7:]}|{.a[*]}", "a b||nested"),
        ("{.nodes[?(@.zone=='z')].name} {.nodes[?(@.weight>2.5)].name}", "n2 n2"),
        ("{.nodes[*]['name','absent','role']}", "n1 n2 primary replica"),
        ("{.mixed[?(@<5)]} {.mixed[?(@!=null)]}", "1 1 b"),
        ("{..[?(@.role=='primary')].name}", "n1"),
        (r#"{range .empty[*]}{.name}{end}{range .hosts[*]}{.}{"\\"}{end}"#, r"a\b\"),
    ]);
}

#[test]
fn what_kubectl_rejects_and_has_no_sound_result_is_an_error() {
    for (expression, words) in [
        ("{.user[*]}", "not a list"),
        ("{.a[0:1]}", "not a list"),
        ("{.user[?(@.a)]}", "not a list"),
        ("{.nodes[?(@.weight=='2')].name}", "different types"),
        ("{.nodes[?(@.name<5)].name}", "different types"),
        (r#"{"\d"}"#, "escape"),
        (r#"{"\u00"}"#, "escape"),
        (r#"{"\ud800"}"#, "escape"),
        (r#"{"\400"}"#, "escape"),
        ("{.nodes[?(@.name<@.weight)]}", "only compare"),
        ("{.hosts[-9223372036854775808]}", "no item"),
    ] {
        let error = render(expression).expect_err(expression);
        assert!(error.contains(words) && !error.contains("ann"), "{expression}: {error}");
    }
}

#[test]
fn a_filter_does_not_hide_an_exhausted_budget() {
    let expression = format!("{{.grid[?(@[{}0])]}}", "*,".repeat(99_000));
    assert!(render(&expression).unwrap_err().contains("more than 200000 steps"));
}
