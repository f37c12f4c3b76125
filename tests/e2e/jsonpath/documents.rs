//! Documents with the same keys and random content, so that most generated paths find something.

use fastrand::Rng;
use serde_json::{Value, json};

pub fn generate(rng: &mut Rng) -> Value {
    json!({
        "nodes": list(rng, node),
        "hosts": list(rng, scalar),
        "grid": list(rng, |rng| list(rng, scalar)),
        "chain": chain(rng, 3),
        "name": text(rng),
        "my-key": scalar(rng),
        "a=b": scalar(rng),
        "a.b": scalar(rng),
        "a": {"b": scalar(rng)},
    })
}

fn list(rng: &mut Rng, item: fn(&mut Rng) -> Value) -> Value {
    let length = [0, 1, 2, 3, 3, 4, 4, 5][rng.usize(..8)];
    (0..length).map(|_| item(rng)).collect()
}

fn node(rng: &mut Rng) -> Value {
    let mut node = json!({
        "name": text(rng), "role": rng.choice(["primary", "replica"]), "weight": rng.i64(-1..4), "limit": rng.i64(0..3),
        "ratio": rng.choice([0.5, 1.5, 2.25]), "up": rng.bool(), "tags": list(rng, text),
    });
    if rng.bool() {
        node["extra"] = scalar(rng);
    }
    node
}

/// Its objects have one key at most, so Go visits it in a fixed order.
fn chain(rng: &mut Rng, depth: usize) -> Value {
    match rng.u8(..6) {
        _ if depth == 0 => scalar(rng),
        0 => rng.choice([json!({}), json!([]), json!("")]).unwrap(),
        1 | 2 => json!([chain(rng, depth - 1), scalar(rng), chain(rng, depth - 1)]),
        _ => json!({"name": chain(rng, depth - 1)}),
    }
}

fn text(rng: &mut Rng) -> Value {
    json!(rng.choice(["a", "b", "", "é", "x y", "<&>", "q\"\\", "a)b", "\t\u{8}\u{7f}\u{2028}", "😀"]))
}

fn scalar(rng: &mut Rng) -> Value {
    match rng.u8(..8) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => json!(rng.choice([0, -7, 5432, 1_000_000, 9_007_199_254_740_993, i64::MIN])),
        3 => {
            json!(rng.choice([0.1, -2.5, 2.0, 100_000.0, 1e6, 1_234_567.5, 0.0001, 0.000_012, 1e-7, 1e20, 1e21, 1e100]))
        }
        // kubectl rounds an integer beyond 64 signed bits, which a transform keeps exact inside a list or object.
        4 => [10_000_000_000_000_000_000, rng.u64(..i64::MAX as u64)][rng.usize(..2)].into(),
        _ => text(rng),
    }
}
