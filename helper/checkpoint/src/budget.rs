//! Chooses what goes without a copy, when not everything fits: the heaviest places, and as few as will do.

/// How much of the chat's folders is kept, in bytes, beside what Git holds.
pub const BUDGET: u64 = if cfg!(test) { 8 << 20 } else { 2 << 30 };
/// What a file counts for beyond its bytes. Each is looked at in every snapshot.
const COST_OF_A_FILE: u64 = 8 << 10;
/// Where more of a folder's entries would have to go than this, it goes whole.
const MAX_PICKED: usize = 16;

pub(crate) fn cost(size: u64) -> u64 {
    size.saturating_add(COST_OF_A_FILE)
}

/// A file that wants a copy.
pub(crate) struct Candidate<'a> {
    pub key: &'a [u8],
    pub cost: u64,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Shed<'a> {
    pub files: Vec<&'a [u8]>,
    pub folders: Vec<&'a [u8]>,
}

/// What must go so that the rest costs at most `room`. `may_go_whole` says of a folder whether it need not be watched.
pub(crate) fn shed<'a>(mut files: Vec<Candidate<'a>>, room: u64, may_go_whole: &dyn Fn(&[u8]) -> bool) -> Shed<'a> {
    let mut shed = Shed::default();
    let excess = weight(&files).saturating_sub(room);
    if excess > 0 {
        files.sort_unstable_by_key(|file| file.key);
        shed.take_from(&files, 0, excess, may_go_whole);
    }
    shed
}

impl<'a> Shed<'a> {
    /// `files` are those of one folder, whose name and slash take `prefix` bytes. Returns the weight that has gone.
    fn take_from(
        &mut self,
        files: &[Candidate<'a>],
        prefix: usize,
        excess: u64,
        may_go_whole: &dyn Fn(&[u8]) -> bool,
    ) -> u64 {
        let inner_folder = |file: &Candidate<'a>| {
            let slash = file.key[prefix..].iter().position(|byte| *byte == b'/')?;
            Some(&file.key[..=prefix + slash])
        };
        let are_together =
            |a: &Candidate<'a>, b: &Candidate<'a>| inner_folder(a).is_some_and(|it| b.key.starts_with(it));
        let mut groups: Vec<_> = files.chunk_by(are_together).map(|group| (weight(group), group)).collect();
        groups.sort_by_key(|(weight, _)| std::cmp::Reverse(*weight));

        let of_a_few: u64 = groups.iter().take(MAX_PICKED).map(|(weight, _)| weight).sum();
        let folder = &files[0].key[..prefix.saturating_sub(1)];
        if groups.len() > MAX_PICKED && of_a_few < excess && !folder.is_empty() && may_go_whole(folder) {
            self.folders.push(folder);
            return weight(files);
        }
        let mut gone = 0;
        for (weight, group) in groups {
            if gone >= excess {
                break;
            }
            if let Some(inner) = inner_folder(&group[0]) {
                gone += self.take_from(group, inner.len(), excess - gone, may_go_whole);
            } else {
                self.files.push(group[0].key);
                gone += weight;
            }
        }
        gone
    }
}

fn weight(files: &[Candidate]) -> u64 {
    files.iter().fold(0, |sum, file| sum.saturating_add(file.cost))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_file_goes_alone_a_crowd_goes_whole_and_the_database_stays() {
        let images: Vec<_> = (0..1_000).map(|n| format!("data/images/{n}.png")).collect();
        let named = [(".env", 1), ("dev.db", 300), ("data/notes.txt", 1), ("data/dump.sql", 5_000)];
        let files = || {
            let all = named.into_iter().chain(images.iter().map(|name| (name.as_str(), 3)));
            all.map(|(name, cost)| Candidate { key: name.as_bytes(), cost }).collect()
        };
        assert_eq!(shed(files(), 9_000, &|_| true), Shed::default());
        assert_eq!(shed(files(), 4_000, &|_| true), Shed { files: vec![b"data/dump.sql"], folders: Vec::new() });
        assert_eq!(
            shed(files(), 1_000, &|_| true),
            Shed { files: vec![b"data/dump.sql"], folders: vec![b"data/images"] }
        );
        assert_eq!(shed(files(), 1_000, &|_| false).files.len(), 1 + 768);
    }
}
