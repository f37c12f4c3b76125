use std::fs;

use catalog_tests::generate;

#[test]
fn generated_files_are_current() {
    let files = generate::files().unwrap();
    for (path, text) in &files {
        let current = fs::read_to_string(path).is_ok_and(|found| found == *text);
        assert!(current, "{} is out of date; run `cargo xtask generate`", path.display());
    }
    for entry in fs::read_dir(catalog_tests::chart().join("templates/crds")).unwrap() {
        let found = entry.unwrap().path();
        assert!(files.iter().any(|(path, _)| *path == found), "no type generates {}", found.display());
    }
}
