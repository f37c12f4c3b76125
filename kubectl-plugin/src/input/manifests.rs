//! Splits a file into objects as `kubectl apply -f` does.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, ScalarStyle, StructureStyle};

use super::{Document, Position, Positions, Problem, Source, scalar, yaml};

/// The file itself, or the manifests in a folder, in order of their names.
pub fn files(path: &Path, recursive: bool) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(path).max_depth(if recursive { usize::MAX } else { 1 }).sort_by_file_name() {
        let file = entry?.into_path();
        if file.is_file() && file.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|e| end == *e)) {
            files.push(file);
        }
    }
    let hint = if recursive { "" } else { "; add -R to look in its subfolders" };
    ensure!(!files.is_empty(), "{} holds no .yaml, .yml or .json file{hint}", path.display());
    Ok(files)
}

/// Each object of the file, or why kubectl would not read it. A `List` gives its items.
pub fn objects(source: &Source) -> Vec<Result<Document, Problem>> {
    let (json, rest, origin) = leading_json(&source.text);
    let yaml = chunks(rest, origin)
        .into_iter()
        .filter_map(|chunk| chunk.and_then(|(text, origin)| first_document(text, origin)).transpose());
    let mut objects = Vec::new();
    for document in json.into_iter().map(Ok).chain(yaml) {
        match document {
            Ok(document) => flatten(document, &mut objects),
            Err(problem) => objects.push(Err(problem)),
        }
    }
    objects
}

/// The JSON objects that the text begins with, what follows them, and where that is.
fn leading_json(mut text: &str) -> (Vec<Document>, &str, Position) {
    let (mut documents, mut origin) = (Vec::new(), Position::START);
    while text.trim_start().starts_with('{') {
        let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        let Some(Ok(value)) = stream.next() else { break };
        let (written, rest) = text.split_at(stream.byte_offset());
        let value = scalar::with_whole_numbers(value);
        documents.push(match yaml::documents(written, origin).next() {
            Some(Ok(as_yaml)) => Document { value, ..as_yaml },
            _ => Document { value, positions: Positions::leaf(origin), warnings: Vec::new() },
        });
        (text, origin) = (rest, origin.after(written));
    }
    (documents, text, origin)
}

/// kubectl splits at each line that begins with `---` before any YAML is parsed.
fn chunks(text: &str, mut origin: Position) -> Vec<Result<(&str, Position), Problem>> {
    let (mut chunks, mut start, mut offset) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        if let Some(after) = line.strip_prefix("---") {
            let chunk = &text[start..offset];
            chunks.push(Ok((chunk, origin)));
            let separator = origin.after(chunk);
            if !after.trim().is_empty() && !after.trim().starts_with('#') {
                chunks.push(Err(Problem::new(separator, "kubectl allows only a comment after ---")));
            }
            (start, origin) = (offset + line.len(), separator.after(line));
        }
        offset += line.len();
    }
    chunks.push(Ok((&text[start..], origin)));
    chunks
}

fn first_document(text: &str, origin: Position) -> Result<Option<Document>, Problem> {
    if let Some((offset, why)) = refused_by_kubectl(text) {
        return Err(Problem::new(origin.after(&text[..offset]), why));
    }
    let mut documents = yaml::documents(text, origin);
    let Some(mut document) = documents.next().transpose()? else { return Ok(None) };
    if let Some(Ok(ignored)) = documents.next() {
        document.warnings.push(Problem::new(
            ignored.positions.at,
            "kubectl ignores this: put a line --- before it, and end lines in LF or CRLF",
        ));
    }
    Ok(Some(document))
}

/// The offset of the first thing that YAML 1.2 allows and kubectl does not.
fn refused_by_kubectl(text: &str) -> Option<(usize, &'static str)> {
    if let Some(offset) = text.find(|c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}')) {
        return Some((offset, "kubectl allows no control character in YAML: remove it"));
    }
    let first_content = text.lines().find(|line| !line.trim().is_empty() && !line.trim().starts_with('#'));
    if let Some(directive) = first_content.filter(|line| line.starts_with('%')) {
        return Some((text.find(directive)?, "kubectl reads no % directive: remove this line"));
    }
    let (mut styles, mut read_to) = (Vec::new(), 0);
    for (event, span) in yaml::parser(text).map_while(Result::ok) {
        let range = span.byte_range()?;
        let between = text.get(read_to..range.start).unwrap_or_default();
        if let Some(tab) = between.find("\n\t").filter(|_| styles.last() != Some(&StructureStyle::Flow)) {
            return Some((read_to + tab + 1, "kubectl allows no tab at the start of a line: use spaces"));
        }
        read_to = read_to.max(range.end);
        match event {
            Event::SequenceStart { style, .. } | Event::MappingStart { style, .. } => styles.push(style),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => drop(styles.pop()),
            Event::Scalar { style: ScalarStyle::DoubleQuoted { .. }, .. } => {
                if let Some(escape) = text.get(range.clone())?.replace(r"\\", "__").find(r"\/") {
                    return Some((range.start + escape, r"kubectl does not know the escape \/ in YAML: write /"));
                }
            }
            _ => {}
        }
    }
    None
}

fn flatten(mut document: Document, objects: &mut Vec<Result<Document, Problem>>) {
    if document.value.is_null() {
        return;
    }
    if let Some(Value::Array(items)) = document.value.get_mut("items").map(Value::take) {
        let mut positions = document.positions.children.remove("items").map(|items| items.children).unwrap_or_default();
        for (index, mut value) in items.into_iter().enumerate() {
            // The API server omits `kind` and `apiVersion` from the items of a typed list.
            let kind = document.value["kind"].as_str().and_then(|kind| kind.strip_suffix("List"));
            if let (Some(item), Some(kind)) = (value.as_object_mut(), kind.filter(|kind| !kind.is_empty())) {
                item.entry("kind").or_insert(kind.into());
                item.entry("apiVersion").or_insert(document.value["apiVersion"].clone());
            }
            let positions = positions.remove(&index.to_string()).unwrap_or(Positions::leaf(document.positions.at));
            flatten(Document { value, positions, warnings: std::mem::take(&mut document.warnings) }, objects);
        }
    } else {
        objects.push(Ok(document));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each object's `id` and the place of that key, or the error.
    fn outline(text: &str) -> Vec<String> {
        let describe = |object: Result<Document, Problem>| match object {
            Ok(document) => format!("{} at {}", document.value["id"], document.positions.of("id")),
            Err(problem) => format!("{}: {}", problem.at, problem.message),
        };
        objects(&Source::from_bytes("f".into(), text.as_bytes())).into_iter().map(describe).collect()
    }

    #[test]
    fn streams_and_lists_give_their_objects() {
        assert_eq!(outline("--- # one\r\nid: 1\r\n---\r\n# none\r\n---\r\nid: 2\r\n"), ["1 at 2:1", "2 at 6:1"]);
        assert_eq!(outline("{\"id\":1} {\"id\":2.0}\n---\nid: 3"), ["1 at 1:2", "2 at 1:11", "3 at 3:1"]);
        assert_eq!(outline("kind: List\nitems:\n- id: 1\n- id: 2\n"), ["1 at 3:3", "2 at 4:3"]);
        assert_eq!(outline("id: 1\n...\nid: 2\n"), ["1 at 1:1"]);
        assert_eq!(outline("id: 1\ntext: |\n  a\n  \tb\nflow: [\n \t1]\npath: \"\\\\/\""), ["1 at 1:1"]);
    }

    #[test]
    fn what_kubectl_refuses_is_refused() {
        for (text, expected) in [
            ("%YAML 1.1\n---\nid: 1\n", "1:1: kubectl reads no % directive"),
            ("id: 1\n--- {}\n", "2:1: kubectl allows only a comment"),
            ("a:\n  b: 1\n\t\n  c: 2\n", "3:1: kubectl allows no tab"),
            ("id: 1\n\x1a", "2:1: kubectl allows no control character"),
            ("id: \"a\\/b\"", "1:7: kubectl does not know the escape"),
            ("---\nid: [1\n", "not valid YAML"),
        ] {
            let outline = outline(text);
            assert!(outline.iter().any(|line| line.contains(expected)), "{text:?} gave {outline:?}");
        }
    }
}
