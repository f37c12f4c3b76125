//! Checks that no crate of the workspace has an import cycle between sibling modules.
//!
//! An import counts for the two sibling modules that contain its source and its target, so `a::x` using `b::y` is an
//! edge from `a` to `b`. Parents and children may use each other, and unit tests may use anything.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    sync::LazyLock,
};

use catalog_tests::workspace;
use regex::Regex;
use walkdir::WalkDir;

static COMMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new("//.*").unwrap());
static USE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\buse ([^;]+);").unwrap());
static INLINE_PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b(?:crate|super)(?:::\w+)+").unwrap());
/// An indented item counts only if it is `pub`, which leaves out associated types and takes in what a macro defines.
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^(?:\s*pub(?:\([^)]*\))? )?(?:async )?(?:struct|enum|trait|type|fn|const|static) (\w+)").unwrap()
});

/// The segments of a module's path, which is empty for the crate root.
type ModulePath = Vec<String>;

#[derive(Default)]
struct Module {
    imports: Vec<String>,
    definitions: BTreeSet<String>,
}

#[derive(Default)]
struct Crate(BTreeMap<ModulePath, Module>);

impl Crate {
    fn read(src: &Path) -> Self {
        let mut modules = Self::default();
        for entry in WalkDir::new(src).into_iter().filter_entry(|entry| entry.file_name() != "bin") {
            let path = entry.unwrap().into_path();
            if path.extension().is_some_and(|extension| extension == "rs") && !path.ends_with("tests.rs") {
                modules.add(path.strip_prefix(src).unwrap().to_str().unwrap(), &fs::read_to_string(&path).unwrap());
            }
        }
        modules
    }

    fn add(&mut self, file: &str, source: &str) {
        let mut path: ModulePath = file.trim_end_matches(".rs").split('/').map(String::from).collect();
        path.pop_if(|name| ["mod", "lib", "main"].contains(&name.as_str()));
        let source = COMMENT.replace_all(source, "");
        let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();

        let module = self.0.entry(path).or_default();
        module.imports.extend(USE.captures_iter(source).flat_map(|found| flatten_use_tree(&found[1])));
        module.imports.extend(INLINE_PATH.find_iter(&USE.replace_all(source, "")).map(|found| found.as_str().into()));
        module.definitions.extend(DEFINITION.captures_iter(source).map(|found| found[1].into()));
    }

    /// Returns the module that `import` refers to, or `None` if it is in another crate.
    fn resolve(&self, importer: &ModulePath, import: &str) -> Option<ModulePath> {
        let mut segments = import.split("::").map(str::trim).peekable();
        let mut target = match segments.next()? {
            "crate" => Vec::new(),
            "self" => importer.clone(),
            "super" => importer.split_last()?.1.to_vec(),
            _ => return None,
        };
        while segments.next_if_eq(&"super").is_some() {
            target.pop();
        }
        for segment in segments {
            let child = [&target[..], &[segment.to_owned()]].concat();
            if !self.0.contains_key(&child) {
                return Some(self.defining_module(importer, &target, segment).unwrap_or(target));
            }
            target = child;
        }
        Some(target)
    }

    /// Follows a re-export by finding the shallowest module under `parent` that defines `item`.
    fn defining_module(&self, importer: &ModulePath, parent: &ModulePath, item: &str) -> Option<ModulePath> {
        let candidates = self.0.iter().filter(|(path, module)| {
            path.starts_with(parent) && (*path == parent || *path != importer) && module.definitions.contains(item)
        });
        candidates.map(|(path, _)| path).min_by_key(|path| path.len()).cloned()
    }

    /// Maps each module to the siblings that it imports.
    fn sibling_imports(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut edges = BTreeMap::<_, BTreeSet<_>>::new();
        for (importer, module) in &self.0 {
            for target in module.imports.iter().filter_map(|import| self.resolve(importer, import)) {
                if let Some(depth) = importer.iter().zip(&target).position(|(left, right)| left != right) {
                    edges.entry(importer[..=depth].join("::")).or_default().insert(target[..=depth].join("::"));
                }
            }
        }
        edges
    }

    /// Returns each set of modules that can all reach one another through imports.
    fn cycles(&self) -> BTreeSet<String> {
        let edges = self.sibling_imports();
        let reachable: BTreeMap<_, _> = edges.keys().map(|module| (module, reachable_from(module, &edges))).collect();
        let cycle_through = |module: &String| {
            let leads_back = |other: &&String| reachable.get(other).is_some_and(|set| set.contains(module));
            reachable[module].iter().copied().filter(leads_back).cloned().collect::<Vec<_>>().join(", ")
        };
        edges.keys().map(cycle_through).filter(|cycle| !cycle.is_empty()).collect()
    }
}

fn reachable_from<'a>(start: &'a String, edges: &'a BTreeMap<String, BTreeSet<String>>) -> BTreeSet<&'a String> {
    let (mut seen, mut stack) = (BTreeSet::new(), vec![start]);
    while let Some(module) = stack.pop() {
        stack.extend(edges.get(module).into_iter().flatten().filter(|next| seen.insert(*next)));
    }
    seen
}

/// Turns `a::{b, c::{d as e}}` into `a::b` and `a::c::d`.
fn flatten_use_tree(tree: &str) -> Vec<String> {
    let (mut paths, mut prefixes) = (Vec::new(), vec![String::new()]);
    for piece in tree.split_inclusive(['{', ',', '}']) {
        let name = piece.trim_end_matches(['{', ',', '}']).split(" as ").next().unwrap().trim();
        let path = format!("{}{name}", prefixes.last().unwrap());
        if piece.ends_with('{') {
            prefixes.push(path);
        } else if !name.is_empty() {
            paths.push(path);
        }
        if piece.ends_with('}') && prefixes.len() > 1 {
            prefixes.pop();
        }
    }
    paths
}

#[test]
fn no_crate_has_an_import_cycle() {
    let is_source = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !(entry.file_name() == "target" || entry.file_name().to_string_lossy().starts_with('.'))
    };
    let entries = WalkDir::new(workspace()).max_depth(3).into_iter().filter_entry(is_source).map(Result::unwrap);
    let sources: Vec<_> = entries.filter(|entry| entry.file_name() == "src").map(|entry| entry.into_path()).collect();
    assert!(sources.contains(&workspace().join("crates/api/src")), "{sources:?}");

    let mut report = String::new();
    for src in sources {
        for cycle in Crate::read(&src).cycles() {
            report += &format!("\n{}: {cycle}", src.strip_prefix(workspace()).unwrap().display());
        }
    }
    assert!(report.is_empty(), "these sibling modules import each other:{report}");
}

#[test]
fn a_cycle_is_found_through_reexports_nested_modules_and_inline_paths() {
    let mut modules = Crate::default();
    modules.add("lib.rs", "pub use b::Thing;");
    modules.add("a/mod.rs", "");
    modules.add("a/inner.rs", "use crate::{d::{self, Other}, Thing as Renamed};");
    modules.add("b.rs", "pub struct Thing;\nfn call() { super::c::run() }");
    modules.add("c.rs", "// use crate::a;\n#[cfg(test)]\nmod tests { use crate::a; }");
    modules.add("d.rs", "pub struct Other;");
    assert!(modules.cycles().is_empty());

    modules.add("c.rs", "use crate::a::inner;");
    assert_eq!(Vec::from_iter(modules.cycles()), ["a, b, c"]);
}
