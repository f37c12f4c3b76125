//! Draws trees.

use crate::terminal::{Color, Page, Text};

pub struct Node {
    pub label: Text,
    /// Lines under the label.
    pub notes: Vec<Text>,
    pub children: Vec<Node>,
}

impl Node {
    pub fn new(label: Text) -> Self {
        Self::with(label, [])
    }

    pub fn with(label: Text, children: impl IntoIterator<Item = Node>) -> Self {
        Self { label, notes: Vec::new(), children: children.into_iter().collect() }
    }
}

pub fn render(roots: &[Node]) -> Page {
    let mut page = Page::default();
    roots.iter().for_each(|root| draw(&mut page, root, "", ""));
    page
}

fn draw(page: &mut Page, node: &Node, lead: &str, indent: &str) {
    page.line(Color::Dim.of(lead) + node.label.clone());
    let rail = if node.children.is_empty() { "   " } else { "│  " };
    node.notes.iter().for_each(|note| page.line(Color::Dim.of(format!("{indent}{rail}")) + note.clone()));
    for (index, child) in node.children.iter().enumerate() {
        let (branch, rail) = if index + 1 == node.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        draw(page, child, &format!("{indent}{branch}"), &format!("{indent}{rail}"));
    }
}
