//! Finds the skills in a folder, and reads their files. Nothing outside the folder is read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::protocol::Object;
use crate::protocol::skills::{MAIN_FILE, SkillFile};

/// What the extension asks every host to take.
const MOST_FILES: usize = 512;
const MOST_BYTES: u64 = 16 << 20;
/// Links can make a small folder look endless.
const MOST_VISITED: usize = 100_000;

/// The parts of a path, below the folder that is served.
pub(super) type Segments = Vec<String>;

#[derive(Default)]
pub(super) struct Contents {
    pub(super) files: BTreeMap<Segments, Vec<u8>>,
    /// The front matter of each skill, by its folder.
    pub(super) skills: BTreeMap<Segments, Object>,
}

pub(super) fn read(folder: &Path, warn: impl Fn(String)) -> Result<Contents, String> {
    let root = fs::canonicalize(folder).map_err(|error| format!("cannot open {}: {error}", folder.display()))?;
    let found = find_files(&root, &warn)?;
    let mut mains: Vec<_> = found.keys().filter(|path| is_main_file(path)).collect();
    mains.sort_by_key(|path| path.len());
    let (mut contents, mut outermost) = (Contents::default(), Vec::<&[String]>::new());
    for main in mains {
        let skill = parent_of(main);
        if outermost.iter().any(|outer| skill.starts_with(outer)) {
            continue;
        }
        outermost.push(skill);
        let within = found.range(skill.to_vec()..).take_while(|(path, _)| path.starts_with(skill));
        let mut files = read_files(within.map(|(path, real)| (path[skill.len()..].to_vec(), real.as_path())))
            .map_err(|problem| format!("the skill in {}: {problem}", folder.join(skill.join("/")).display()))?;
        let saved = files.remove(&main[skill.len()..]).unwrap_or_default();
        let in_main = |problem| format!("{}: {problem}", folder.join(main.join("/")).display());
        let (name, parsed) = parse(&saved).map_err(in_main)?;
        // The URI must end in the name, and a downloaded folder is often called something else.
        let place = [parent_of(skill), &[name]].concat();
        if contents.files.keys().any(|taken| taken.starts_with(&place))
            || contents.skills.keys().any(|taken| place.starts_with(taken))
        {
            return Err(in_main(format!("another skill is already served as {}", place.join("/"))));
        }
        contents.skills.insert(place.clone(), parsed.front_matter);
        for (path, bytes) in files {
            contents.add_supporting_file([&place[..], &path].concat(), bytes, &warn);
        }
        contents.files.insert([&place[..], &[MAIN_FILE.into()]].concat(), parsed.text.into());
    }
    if contents.skills.is_empty() {
        return Err(format!("there is no {MAIN_FILE} in {} or below it", folder.display()));
    }
    Ok(contents)
}

impl Contents {
    /// A skill within a skill is listed too. One that is not valid, such as a template, is only a file.
    fn add_supporting_file(&mut self, path: Segments, mut bytes: Vec<u8>, warn: impl Fn(String)) {
        if let [.., folder, file] = &path[..]
            && file == MAIN_FILE
        {
            let misplaced = || "its name is not that of its folder".to_owned();
            match parse(&bytes).and_then(|(name, parsed)| (name == *folder).then_some(parsed).ok_or_else(misplaced)) {
                Ok(parsed) => {
                    self.skills.insert(parent_of(&path).to_vec(), parsed.front_matter);
                    bytes = parsed.text.into();
                }
                Err(problem) => warn(format!("{:?} is served as a file, not as a skill: {problem}", path.join("/"))),
            }
        }
        self.files.insert(path, bytes);
    }
}

fn parse(saved: &[u8]) -> Result<(String, SkillFile), String> {
    let parsed = SkillFile::parse(str::from_utf8(saved).map_err(|_| "it must be saved as UTF-8")?)?;
    Ok((parsed.name()?.into(), parsed))
}

fn parent_of(path: &[String]) -> &[String] {
    path.split_last().map_or(path, |(_, parent)| parent)
}

fn is_main_file(path: &[String]) -> bool {
    path.last().is_some_and(|name| name.eq_ignore_ascii_case(MAIN_FILE))
}

/// Hidden files are where secrets and version control live.
fn is_private(below_root: &Path) -> bool {
    let is_hidden = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".") || name == "__pycache__";
    below_root.iter().any(is_hidden)
}

/// Each regular file that may be served, with its path after links are followed.
fn find_files(root: &Path, warn: impl Fn(String)) -> Result<BTreeMap<Segments, PathBuf>, String> {
    let is_public = |path: &Path| path.strip_prefix(root).is_ok_and(|below| !is_private(below));
    let real_path = |entry: &DirEntry| fs::canonicalize(entry.path()).ok().filter(|real| is_public(real));
    let admits = |entry: &DirEntry| {
        let leads_out = || {
            let leads_out = entry.path_is_symlink() && real_path(entry).is_none();
            if leads_out {
                warn(format!("{:?} is not served, as it links to a hidden file or out of the folder", entry.path()));
            }
            leads_out
        };
        is_public(entry.path()) && !leads_out()
    };
    let mut found = BTreeMap::new();
    for (visited, entry) in WalkDir::new(root).follow_links(true).into_iter().filter_entry(admits).enumerate() {
        if visited >= MOST_VISITED {
            return Err(format!("{} holds more than {MOST_VISITED} files and folders", root.display()));
        }
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) if error.path().is_some_and(|path| !is_public(path)) => continue,
            Err(error) if error.path().is_some_and(Path::is_symlink) => {
                warn(format!("a link is not served: {error}"));
                continue;
            }
            Err(error) => return Err(error.to_string()),
        };
        if entry.file_type().is_file()
            && let (Ok(below), Some(real)) = (entry.path().strip_prefix(root), real_path(&entry))
        {
            found.insert(below.iter().map(|name| name.to_string_lossy().into()).collect(), real);
        }
    }
    Ok(found)
}

fn read_files<'a>(paths: impl Iterator<Item = (Segments, &'a Path)>) -> Result<BTreeMap<Segments, Vec<u8>>, String> {
    let (mut files, mut room) = (BTreeMap::new(), MOST_BYTES);
    for (path, real) in paths {
        if files.len() == MOST_FILES {
            return Err(format!("it has more than {MOST_FILES} files"));
        }
        let mut bytes = Vec::new();
        let read = File::open(real).and_then(|file| file.take(room + 1).read_to_end(&mut bytes));
        let length = read.map_err(|error| format!("cannot read {}: {error}", path.join("/")))?;
        room = room.checked_sub(length as u64).ok_or_else(|| format!("its files come to over {MOST_BYTES} bytes"))?;
        files.insert(path, bytes);
    }
    Ok(files)
}
