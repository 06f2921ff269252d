//! Tests that the source keeps to the rules in docs/architecture.md.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use syn::visit::{self, Visit};

const PACKAGES: [&str; 4] = ["perf-core", "perf-ebpf", "perf-irq", "perf-py"];
/// The most Rust files in one folder.
const MAX_FILES: usize = 24;

/// The modules of the binary that every command may use.
const SHARED: [&str; 6] = ["compare", "exit", "flags", "logger", "options", "output"];

/// A module or item, such as `cli::top::board`. The library's root is `lib`.
type Name = Vec<String>;

/// What one file names, outside its tests.
#[derive(Default)]
struct Module {
    /// The path of each `use`, by the name that it brings in.
    imports: BTreeMap<String, Name>,
    paths: Vec<Name>,
}

impl Module {
    fn add_use(&mut self, mut path: Name, tree: &syn::UseTree) {
        let (last, name) = match tree {
            syn::UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree);
            }
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree));
            }
            syn::UseTree::Glob(_) => return self.paths.push(path),
            syn::UseTree::Name(it) => (&it.ident, None),
            syn::UseTree::Rename(it) => (&it.ident, Some(it.rename.to_string())),
        };
        path.extend((last != "self").then(|| last.to_string()));
        self.imports.insert(name.unwrap_or_else(|| path[path.len() - 1].clone()), path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    /// Modules that are written inside a file are its tests.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
}

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn sources(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

/// The modules of a package. Those in the folder `binary` are a crate of their own.
fn modules(package: &str, binary: &str) -> BTreeMap<Name, Module> {
    let root = workspace().join(package).join("src");
    let read = |path: &PathBuf| {
        let file = path.strip_prefix(&root).unwrap().with_extension("");
        let mut name: Name = file.iter().map(|part| part.to_str().unwrap().into()).collect();
        name.pop_if(|last| ["mod", "main", "lib"].contains(&last.as_str()));
        if name.first().is_none_or(|first| first != binary) {
            name.insert(0, "lib".into());
        }
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap());
        (name, module)
    };
    sources(&root).iter().filter(|path| !path.ends_with("tests.rs")).map(read).collect()
}

/// The module that defines what `path` names in `from`, unless that is in another crate.
fn resolve(modules: &BTreeMap<Name, Module>, from: &[String], path: &[String]) -> Option<Name> {
    let mut at = from.to_vec();
    for (index, step) in path.iter().enumerate() {
        let child = [&at[..], std::slice::from_ref(step)].concat();
        match step.as_str() {
            "crate" => at.truncate(1),
            "super" => drop(at.pop()),
            "self" => {}
            _ if modules.contains_key(&child) => at = child,
            _ => {
                // `use name;` and `use name::name;` can only mean another crate.
                let import = modules.get(&at)?.imports.get(step).filter(|it| it[0] != *step);
                return match import {
                    Some(import) => resolve(modules, &at, &[import, &path[index + 1..]].concat()),
                    None => (index > 0).then_some(at),
                };
            }
        }
    }
    Some(at)
}

/// Each file, with each other file that defines something that it uses.
fn dependencies(package: &str, binary: &str) -> BTreeSet<(Name, Name)> {
    let modules = modules(package, binary);
    let mut edges = BTreeSet::new();
    for (from, module) in &modules {
        let used = module.paths.iter().filter_map(|path| resolve(&modules, from, path));
        edges.extend(used.filter(|to| to != from).map(|to| (from.clone(), to)));
    }
    assert!(edges.len() > 100, "the imports were not understood");
    edges
}

static DEPENDENCIES: LazyLock<BTreeSet<(Name, Name)>> =
    LazyLock::new(|| dependencies("perf-irq", "cli"));

fn assert_none<'a>(rule: &str, edges: impl Iterator<Item = &'a (Name, Name)>) {
    let lines = edges.map(|(from, to)| format!("\n  {} uses {}", from.join("::"), to.join("::")));
    let lines: String = lines.collect();
    assert!(lines.is_empty(), "{rule}:{lines}");
}

fn is_under(name: &[String], parent: &str) -> bool {
    (name.join("::") + "::").starts_with(&format!("{parent}::"))
}

#[test]
fn no_command_imports_another() {
    let is_wrong = |(from, to): &&(Name, Name)| match (&from[..], &to[..]) {
        ([root, from, ..], [_, to, ..]) => {
            root == "cli" && from != to && !SHARED.contains(&to.as_str())
        }
        _ => false,
    };
    let rule = "what commands share belongs in the library, cli/options or cli/output";
    assert_none(rule, DEPENDENCIES.iter().filter(is_wrong));
}

#[test]
fn back_ends_import_nothing_above_them() {
    let allowed = ["backend", "model", "namespace", "selection", "thread"];
    let is_wrong = |(from, to): &&(Name, Name)| {
        is_under(from, "lib::backend") && to.get(1).is_some_and(|it| !allowed.contains(&&**it))
    };
    assert_none("a back end knows nothing of its callers", DEPENDENCIES.iter().filter(is_wrong));
}

#[test]
fn commands_and_back_ends_have_no_import_cycles() {
    let mut edges = DEPENDENCIES.clone();
    edges.retain(|(from, _)| is_under(from, "cli") || is_under(from, "lib::backend"));
    assert_no_cycles(&edges);
}

#[test]
fn the_bpf_side_has_no_import_cycles() {
    let mut edges = dependencies("perf-ebpf", "programs");
    // The layouts are one module in several files, and the simulation is a test.
    let is_layout = |name: &Name| is_under(name, "lib::layout");
    edges.retain(|(from, to)| {
        !(is_layout(from) && is_layout(to) || is_under(from, "lib::simulation"))
    });
    assert_no_cycles(&edges);
}

fn assert_no_cycles(edges: &BTreeSet<(Name, Name)>) {
    let reaches = |start: &Name, goal: &Name| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(at) = next.pop() {
            let onward = edges.range((at.clone(), Name::new())..).take_while(|it| it.0 == *at);
            next.extend(onward.map(|(_, to)| to).filter(|to| seen.insert(*to)));
        }
        seen.contains(goal)
    };
    let rule = "these imports form cycles; give what both sides need a file of its own";
    assert_none(rule, edges.iter().filter(|(from, to)| reaches(to, from)));
}

#[test]
fn no_source_folder_is_crowded() {
    let mut files = BTreeMap::<PathBuf, usize>::new();
    for path in PACKAGES.iter().flat_map(|name| sources(&workspace().join(name).join("src"))) {
        *files.entry(path.parent().unwrap().into()).or_default() += 1;
    }
    files.retain(|_, count| *count > MAX_FILES);
    assert!(files.is_empty(), "group the files of these folders by job: {files:#?}");
}

#[test]
fn at_most_five_items_are_hidden() {
    let mut hidden = Vec::new();
    for path in PACKAGES.iter().flat_map(|name| sources(&workspace().join(name).join("src"))) {
        let count = fs::read_to_string(&path).unwrap().matches("[doc(hidden)]").count();
        hidden.extend(std::iter::repeat_n(path, count));
    }
    assert!(hidden.len() <= 5, "document these, or make them private: {hidden:#?}");
}
