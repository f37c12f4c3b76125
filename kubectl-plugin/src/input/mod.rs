//! The files that users hand in: manifests, parameters and catalogs.

pub mod manifests;
mod scalar;
mod yaml;

use std::{collections::BTreeMap, fmt, fs::File, io::Read, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

const MAX_FILE_MIB: u64 = 256;

/// A place in a file. Both numbers count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    /// Where `text` ends, if it starts here.
    fn after(self, text: &str) -> Self {
        match text.rsplit_once('\n') {
            Some((_, last)) => Self { line: self.line + text.matches('\n').count(), column: last.chars().count() + 1 },
            None => Self { line: self.line, column: self.column + text.chars().count() },
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

/// Something to say about a place in a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Remark {
    pub at: Position,
    pub message: String,
}

impl Remark {
    fn new(at: Position, message: impl Into<String>) -> Self {
        Self { at, message: message.into() }
    }
}

/// Where a value and everything in it was written. A field is where its key is.
#[derive(Clone, Debug)]
pub struct Places {
    pub at: Position,
    /// By key, or by index in decimal.
    children: BTreeMap<String, Places>,
}

impl Places {
    fn leaf(at: Position) -> Self {
        Self { at, children: BTreeMap::new() }
    }

    /// The place of a path such as `spec.items[0].name`, or of as much of it as was written.
    pub fn of(&self, path: &str) -> Position {
        let path = path.trim_start_matches(['.', '[', '"']);
        // Keys may hold dots themselves, so the longest one that fits is the one that is meant.
        let ends = path.match_indices(['.', '[', ']', '"']).map(|(end, _)| end).chain([path.len()]);
        let step = ends.rev().find_map(|end| Some((self.children.get(&path[..end])?, &path[end..])));
        match step {
            Some((child, rest)) => child.of(rest.trim_start_matches(['"', ']'])),
            None => self.at,
        }
    }
}

/// One YAML or JSON document.
#[derive(Debug)]
pub struct Document {
    pub value: Value,
    pub places: Places,
    pub warnings: Vec<Remark>,
}

/// A file's text.
pub struct Source {
    pub name: String,
    text: String,
    /// Where the first bytes were that are not text. They read as U+FFFD, as they do for kubectl.
    garbled: Option<Position>,
}

impl Source {
    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self> {
        let (name, reader): (String, Box<dyn Read>) = if path == Path::new("-") {
            ("STDIN".into(), Box::new(std::io::stdin()))
        } else {
            let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
            (path.display().to_string(), Box::new(file))
        };
        let limit = MAX_FILE_MIB << 20;
        let mut bytes = Vec::new();
        reader.take(limit + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
        ensure!(bytes.len() as u64 <= limit, "{name} is larger than {MAX_FILE_MIB} MiB: split it");
        Ok(Self::from_bytes(name, &bytes))
    }

    pub fn from_bytes(name: String, bytes: &[u8]) -> Self {
        let (text, _, garbled) = encoding_rs::UTF_8.decode(bytes);
        let first_garbled = text.find(char::REPLACEMENT_CHARACTER).filter(|_| garbled);
        Self { name, garbled: first_garbled.map(|end| Position::START.after(&text[..end])), text: text.into_owned() }
    }

    /// The file's only document, with what is doubtful about it. A file without one holds `null`.
    pub fn single_value(&self) -> Result<(Value, Vec<String>)> {
        let describe = |remark: &Remark| format!("{}:{}: {}", self.name, remark.at, remark.message);
        if let Some(remark) = self.encoding_remark() {
            bail!(describe(&remark));
        }
        let json_error = match serde_json::from_str(&self.text) {
            Ok(value) => return Ok((scalar::with_whole_numbers(value), Vec::new())),
            Err(error) => error,
        };
        let documents = match yaml::documents(&self.text, Position::START).collect::<Result<Vec<_>, _>>() {
            Ok(documents) => documents,
            Err(_) if self.name.ends_with(".json") => bail!("{} is not valid JSON: {json_error}", self.name),
            Err(remark) => bail!(describe(&remark)),
        };
        let mut documents = documents.into_iter().filter(|document| !document.value.is_null());
        match (documents.next(), documents.next()) {
            (None, _) => Ok((Value::Null, vec![format!("{} is empty", self.name)])),
            (Some(only), None) => Ok((only.value, only.warnings.iter().map(describe).collect())),
            (_, Some(second)) => bail!(describe(&Remark::new(second.places.at, "a second document: keep only one"))),
        }
    }

    pub fn encoding_remark(&self) -> Option<Remark> {
        self.garbled.map(|at| Remark::new(at, "this is not UTF-8 text: save the file as UTF-8"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn single(bytes: &[u8]) -> Result<Value> {
        Ok(Source::from_bytes("f".into(), bytes).single_value()?.0)
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let utf16: Vec<u8> = "\u{feff}name: café\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved: [&[u8]; 6] = [
            "\u{feff}name: café\r\n".as_bytes(),
            "%YAML 1.2\n---\n# a comment\nname: café\n...\n".as_bytes(),
            "---\n---\nname: café\n---\n".as_bytes(),
            "{\n\t\"name\": \"caf\\u00e9\"\n}".as_bytes(),
            "{\"name\": \"café\",}".as_bytes(),
            &utf16,
        ];
        for bytes in saved {
            assert_eq!(single(bytes).unwrap(), json!({"name": "café"}), "{bytes:?}");
        }
    }

    #[test]
    fn what_cannot_be_read_names_its_place() {
        let error = |bytes: &[u8]| single(bytes).unwrap_err().to_string();
        assert_eq!(error(b"a: 1\nname: caf\xe9\n"), "f:2:10: this is not UTF-8 text: save the file as UTF-8");
        assert_eq!(error(b"a: 1\n---\nb: 2\n"), "f:3:1: a second document: keep only one");
    }

    #[test]
    fn a_path_leads_to_its_key_or_the_nearest_parent() {
        let text = "spec:\n  pools:\n  - name: a\n  - labels:\n      example.com/tier: 1\n";
        let places = yaml::documents(text, Position::START).next().unwrap().unwrap().places;
        for (path, expected) in [
            ("spec.pools[0].name", "3:5"),
            ("spec.pools[1].labels.example.com/tier", "5:7"),
            ("spec.pools[1].labels[example.com/tier]", "5:7"),
            ("spec.pools[1].labels[\"example.com/tier\"]", "5:7"),
            ("spec.pools[1].missing", "4:5"),
            ("status", "1:1"),
        ] {
            assert_eq!(places.of(path).to_string(), expected, "{path}");
        }
    }
}
