//! Every relative link resolves, and every page can be reached from the README.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::page::Page;
use crate::root;

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

/// Each page, by its path from the root.
fn pages() -> BTreeMap<PathBuf, Page> {
    let manual = fs::read_dir(root().join("docs")).unwrap();
    let manual = manual.map(|entry| Path::new("docs").join(entry.unwrap().file_name()));
    let paths = manual.chain(["README.md", "CHANGELOG.md"].map(PathBuf::from));
    (paths.filter(|path| is_markdown(path)))
        .map(|path| (path.clone(), Page::read(path)))
        .collect()
}

fn relative_links(page: &Page) -> impl Iterator<Item = &String> {
    page.links.iter().filter(|link| !link.contains("://"))
}

/// The file and the anchor that `link` on the page `from` names, unless it leaves the repository.
fn resolve<'a>(from: &Path, link: &'a str) -> Option<(PathBuf, &'a str)> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let mut path = from.to_owned();
    if !file.is_empty() {
        path.pop();
    }
    for part in Path::new(file).components() {
        match part {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    Some((path, anchor))
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (pages, mut problems) = (pages(), Vec::new());
    let has_heading = |path: &Path, anchor: &str| {
        (pages.get(path)).is_some_and(|page| page.anchors.iter().any(|it| it == anchor))
    };
    for (from, page) in &pages {
        for link in relative_links(page) {
            let problem = match resolve(from, link) {
                None => "leaves the repository",
                Some((path, _)) if !root().join(&path).exists() => "names no file",
                Some((path, anchor)) if anchor.is_empty() || has_heading(&path, anchor) => continue,
                Some(_) => "names no heading",
            };
            problems.push(format!("{}: {link} {problem}", from.display()));
        }
    }
    assert!(problems.is_empty(), "\n{}\n", problems.join("\n"));
}

#[test]
fn every_page_can_be_reached_from_the_readme() {
    let mut unreached = pages();
    let mut next = vec![PathBuf::from("README.md")];
    while let Some(from) = next.pop() {
        if let Some(page) = unreached.remove(&from) {
            let targets = relative_links(&page).filter_map(|link| resolve(&from, link));
            next.extend(targets.map(|(path, _)| path));
        }
    }
    assert_eq!(unreached.keys().collect::<BTreeSet<_>>(), BTreeSet::new());
}
