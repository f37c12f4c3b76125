//! Random expressions that follow the structure of the generated documents.

use fastrand::Rng;

#[derive(Clone, Default)]
pub struct Expression {
    pub text: String,
    /// It visits the keys of an object that has several, which Go does in a random order.
    unordered: bool,
}

/// The type of the values that a path has reached.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Document,
    Nodes,
    Node,
    Grid,
    Scalars,
    Chain,
    Other,
}

#[rustfmt::skip]
const LITERALS: &[&str] = &[
    "db://", ":", "}", r#"{"\n"}"#, r#"{"\u00e9"}"#, r#"{'\U0001F600'}"#, r#"{"\x41\101\xc3\xa9"}"#, r#"{"\a\b\f\v\r\t"}"#,
    r#"{"\"{}"}"#, r#"{'it\'s'}"#, r#"{"a\\b"}"#, "{''}", "{7}", "{+007}", "{-1.50}", "{true}",
];
#[rustfmt::skip]
const SUBSCRIPTS: &[&str] = &[
    "*", "*", ":", "0", "0", "1", "-1", "-2", "", "0:2", "1:", ":1", ":-1", "-2:", "1:1", "9:9", "0:0", "::2", "1::2", "0:3:2",
    "0,1", "1, 0", "-1,0:1", "*,0",
];
#[rustfmt::skip]
const CONDITIONS: &[&str] = &[
    r#"@.role=="primary""#, "@.role != 'primary'", "@.name<'b'", r#"@.name=="\u00e9""#, "@.name=='a)b'", "@.weight>1",
    "@.weight <= 0", "@.weight>=-1", "@.weight==@.limit", "1<@.weight", "@.ratio>1.0", "@.ratio==0.5", "@.up==true",
    "@.up!=false", "@.extra", "@.absent", "@.tags[0]", "@.tags[2]", "@.tags[*]", "@.tags[0:0]=='a'", "@['role']=='replica'",
];

pub fn generate(rng: &mut Rng) -> Expression {
    let mut expression = Expression::default();
    expression.block(rng, Shape::Document, 0);
    expression
}

impl Expression {
    /// The same expression, applied to the value of `key`.
    pub fn within(&self, key: &str) -> String {
        format!("{{range .{key}}}{}{{end}}", self.text)
    }

    /// The whole result, or its words in sorted order if kubectl's own order differs from run to run.
    pub fn comparable<'a>(&self, result: &'a str) -> Vec<&'a str> {
        let mut words: Vec<_> = result.split(' ').collect();
        if self.unordered {
            words.sort_unstable();
        }
        words
    }

    /// Spaces surround each part, so that no word depends on the order of the matches.
    fn block(&mut self, rng: &mut Rng, shape: Shape, depth: usize) {
        for _ in 0..rng.usize(1..3) {
            match rng.u8(..8) {
                0 => self.text += pick(rng, LITERALS),
                1 | 2 if depth < 2 => {
                    self.text += "{range ";
                    let item = self.path(rng, shape);
                    self.text += "} ";
                    self.block(rng, item, depth + 1);
                    self.text += "{end}";
                }
                _ => {
                    self.text += pick(rng, &["{", "{", "{ ", "{$", "{@"]);
                    self.path(rng, shape);
                    self.text += "}";
                }
            }
            self.text += " ";
        }
    }

    fn path(&mut self, rng: &mut Rng, mut shape: Shape) -> Shape {
        for _ in 0..rng.usize(1..5) {
            let (step, next) = match (shape, rng.u8(..12)) {
                (Shape::Other, _) => break,
                (Shape::Chain, _) => (pick(rng, &[".*", "..name", ".name", "..", " .*"]).into(), Shape::Chain),
                (_, 0) => {
                    self.unordered |= !matches!(shape, Shape::Grid | Shape::Scalars);
                    (pick(rng, &[".*", "['*']", "..", "..name", "..['name','role']", ".*.*"]).into(), Shape::Other)
                }
                (Shape::Document, 1..=5) => (key(rng, "nodes"), Shape::Nodes),
                (Shape::Document, 6 | 7) => (key(rng, "hosts"), Shape::Scalars),
                (Shape::Document, 8) => (key(rng, "grid"), Shape::Grid),
                (Shape::Document, 9) => (key(rng, "chain"), Shape::Chain),
                (Shape::Document, _) => {
                    let keys = [r".a\.b", "['a.b']", r"['a\.b']", ".a .b", ".a@.b", ".a=b", ".my-key", ".name.*", ".a"];
                    (pick(rng, &keys).into(), Shape::Other)
                }
                (Shape::Nodes, 1..=5) => (format!("[?({})]", pick(rng, CONDITIONS)), Shape::Node),
                (Shape::Nodes, _) => (subscript(rng), Shape::Node),
                (Shape::Node, 1..=3) => (key(rng, "tags"), Shape::Scalars),
                (Shape::Node, _) => {
                    let keys = [".name", ".ratio", ".extra", "['name','role']", "['weight', 'up','name']", ".name 'x'"];
                    (pick(rng, &keys).into(), Shape::Other)
                }
                (Shape::Grid, _) => (subscript(rng), Shape::Scalars),
                (Shape::Scalars, 1) => (pick(rng, &["[?(@=='a')]", "[?(@)]", "[0,?(@)]"]).into(), Shape::Other),
                (Shape::Scalars, _) => (subscript(rng), Shape::Other),
            };
            self.text += &step;
            shape = next;
        }
        shape
    }
}

fn key(rng: &mut Rng, name: &str) -> String {
    if rng.u8(..4) == 0 { format!("['{name}']") } else { format!(".{name}") }
}

fn subscript(rng: &mut Rng) -> String {
    format!("[{}]", pick(rng, SUBSCRIPTS))
}

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}
