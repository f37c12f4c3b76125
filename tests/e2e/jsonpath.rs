//! JSONPath in a transform gives what kubectl gives.
//!
//! kubectl evaluates each generated expression on a set of generated documents. The controller then has to write the
//! same text into a Secret for every pair that kubectl accepted. The unit tests cover what kubectl rejects.

mod documents;
mod expressions;

use catalog_api::checksum::{Integers, go_json};
use catalog_tests::Sandbox;
use catalog_tests::broker::{Op, Script, ScriptedBroker};
use expressions::Expression;
use fastrand::Rng;
use serde_json::{Map, Value, json};

const DOCUMENTS: usize = 6;
const EXPRESSIONS_PER_BINDING: usize = 40;

#[tokio::test]
#[ignore = "slow"]
async fn generated_expressions_give_what_kubectl_gives() {
    compare(0..3).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn many_more_expressions_give_what_kubectl_gives() {
    compare(3..40).await;
}

struct Case {
    expression: Expression,
    document: usize,
    expected: String,
}

async fn compare(seeds: std::ops::Range<u64>) {
    let ns = Sandbox::new().await;
    let broker = ScriptedBroker::start(&ns.name);
    ns.catalog(format!("register mine --url {} --wait", broker.url())).await.ok();
    let order = format!("provision db --class {} --plan small --wait", ns.name);
    catalog_tests::eventually("admission knows the plan", || async { ns.catalog(&*order).await.success() }).await;

    let (mut compared, mut differences) = (0, Vec::new());
    for seed in seeds {
        let mut rng = Rng::with_seed(seed);
        let documents: Vec<_> = (0..DOCUMENTS).map(|_| documents::generate(&mut rng)).collect();
        let mut cases = Vec::new();
        for _ in 0..EXPRESSIONS_PER_BINDING {
            cases.extend(ask_kubectl(&ns, &expressions::generate(&mut rng), &documents).await);
        }
        let pairs = DOCUMENTS * EXPRESSIONS_PER_BINDING;
        assert!(cases.len() > pairs / 3, "seed {seed}: kubectl accepted only {} of {pairs} pairs", cases.len());

        let results = ask_controller(&ns, &broker, &format!("seed-{seed}"), &cases, &documents).await;
        for (Case { expression, document, expected }, actual) in cases.iter().zip(&results) {
            // Go's notation for a list of empty strings is also JSON, so both sides are rewritten until that is gone.
            let [theirs, ours] = [expected, actual].map(|text| in_go_notation(&in_go_notation(text)));
            if expression.comparable(&theirs) != expression.comparable(&ours) {
                let (text, document) = (&expression.text, &documents[*document]);
                differences.push(format!(
                    "seed {seed}: {text}\n  kubectl: {expected:?}\n  ours:    {actual:?}\n  on {document}"
                ));
            }
        }
        compared += cases.len();
    }
    println!("compared {compared} results");
    let first = &differences[..differences.len().min(8)];
    assert!(first.is_empty(), "{} of {compared} results differ:\n{}", differences.len(), first.join("\n"));
}

/// One process serves all the documents, because kubectl prints nothing for an object that fails and goes on.
async fn ask_kubectl(ns: &Sandbox, expression: &Expression, documents: &[Value]) -> Vec<Case> {
    let objects = documents.iter().enumerate().map(|(index, document)| {
        json!({"apiVersion": "example.com/v1", "kind": "Case", "metadata": {"name": index.to_string()}, "document": document})
            .to_string()
    });
    let template = format!("--output=jsonpath={{.metadata.name}}␟{}␞", expression.within("document"));
    let run = ns.kubectl("label --local --filename=- checked=yes --allow-missing-template-keys=false");
    let output = run.args([&*template]).stdin(objects.collect::<String>()).await;
    let case = |record: &str| {
        let (index, text) = record.split_once('␟').expect("each result follows its object's name");
        Case { expression: expression.clone(), document: index.parse().unwrap(), expected: text.into() }
    };
    output.stdout.split_terminator('␞').map(case).collect()
}

async fn ask_controller(
    ns: &Sandbox,
    broker: &ScriptedBroker,
    name: &str,
    cases: &[Case],
    documents: &[Value],
) -> Vec<String> {
    let credentials: Map<_, _> =
        documents.iter().enumerate().map(|(index, document)| (format!("document{index}"), document.clone())).collect();
    broker.always(Op::Bind, Script::normal().with("credentials", credentials.into()));
    let transforms = Value::from_iter(cases.iter().enumerate().map(|(index, case)| {
        let expression = case.expression.within(&format!("document{}", case.document));
        json!({"addKey": {"key": format!("case{index}"), "jsonPathExpression": expression}})
    }));
    ns.create(json!({
        "apiVersion": "servicecatalog.k8s.io/v1beta1", "kind": "ServiceBinding", "metadata": {"name": name},
        "spec": {"instanceRef": {"name": "db"}, "secretTransforms": transforms},
    }))
    .await;
    ns.wait_ready(&format!("servicebinding/{name}")).await;
    let secret = ns.secret(name).await;
    (0..cases.len()).map(|index| secret[&format!("case{index}")].clone()).collect()
}

/// Rewrites the lists, objects and nulls that kubectl prints as JSON in the notation that transforms use for them.
fn in_go_notation(mut text: &str) -> String {
    fn notation(value: &Value) -> String {
        let join = |parts: Vec<String>| parts.join(" ");
        match value {
            Value::Null => "<nil>".into(),
            Value::String(text) => in_go_notation(text),
            Value::Array(items) => format!("[{}]", join(items.iter().map(notation).collect())),
            Value::Object(members) => {
                format!(
                    "map[{}]",
                    join(members.iter().map(|(key, value)| format!("{key}:{}", notation(value))).collect())
                )
            }
            plain => go_json(plain, Integers::Exact),
        }
    }
    let mut rewritten = String::new();
    while let Some(first) = text.chars().next() {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        let (part, length) = match matches!(first, '[' | '{').then(|| values.next()) {
            Some(Some(Ok(value))) => (notation(&value), values.byte_offset()),
            _ => (first.into(), first.len_utf8()),
        };
        rewritten += &part;
        text = &text[length..];
    }
    rewritten.replace("null", "<nil>")
}
