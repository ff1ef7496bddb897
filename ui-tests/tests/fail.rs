//! Each program in `fail/` makes one mistake, and its `.stderr` is what
//! `cargo check` prints. `TRYBUILD=overwrite` writes the snapshots anew.

use std::fs;
use std::path::Path;

#[test]
fn each_mistake_prints_its_snapshot() {
    trybuild::TestCases::new().compile_fail("fail/*.rs");
}

#[test]
fn each_snapshot_is_one_error_in_the_users_file() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("fail");
    let paths = fs::read_dir(directory).unwrap().map(|e| e.unwrap().path());
    let programs: Vec<_> = paths.filter(|p| p.extension().unwrap() == "rs").collect();
    assert!(programs.len() >= 40, "found {} programs", programs.len());
    for program in programs {
        let name = program.file_name().unwrap().to_str().unwrap();
        let snapshot = fs::read_to_string(program.with_extension("stderr")).unwrap();
        let count = |level| snapshot.lines().filter(|l| l.starts_with(level)).count();
        assert_eq!((count("error"), count("warning")), (1, 0), "{name}");
        let place = snapshot.lines().find(|line| line.contains("-->")).unwrap();
        assert!(place.contains(&format!("fail/{name}")), "{name}: {place}");
        assert!(!snapshot.contains("following other types"), "{name}");
    }
}
