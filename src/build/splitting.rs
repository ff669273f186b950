//! A build's split: who takes part, what is stored, and what the user is told of it.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde_json::json;

use super::spool::Item;
use crate::console::{count, note};
use crate::curate::duplicates::{Families, Finder};
use crate::curate::split::{Assignment, Member, StoredSplit};
use crate::curate::{Kept, SplitSettings};
use crate::procedure::Split;
use crate::source::SplitTable;
use crate::workspace::Workspace;
use crate::workspace::files::write_json;

/// A family is giant if it has this many groups, and a tenth of all procedures.
const GIANT_GROUPS: usize = 5;
const EXAMPLES: usize = 3;

/// A procedure that at least one dataset keeps.
struct Candidate {
    item: usize,
    group: String,
    given: Option<Split>,
    kept_by: Vec<bool>,
}

pub struct Splitter<'a> {
    settings: &'a SplitSettings,
    table: Option<SplitTable>,
    listed_in_table: usize,
    /// By id: the splits of the releases that are being rebuilt.
    pub released: HashMap<String, Split>,
    candidates: Vec<Candidate>,
    finder: Finder,
}

impl<'a> Splitter<'a> {
    pub fn new(settings: &'a SplitSettings) -> Result<Self> {
        let table = (!settings.table.as_os_str().is_empty()).then(|| SplitTable::read(&settings.table)).transpose()?;
        Ok(Self {
            settings,
            table,
            listed_in_table: 0,
            released: HashMap::new(),
            candidates: Vec::new(),
            finder: Finder::default(),
        })
    }

    /// `kept` has the spool's item `number` as each dataset keeps it.
    pub fn add(&mut self, number: usize, item: &Item, kept: Vec<Option<Kept>>) {
        let procedure = &item.procedure;
        let kept_by: Vec<bool> = kept.iter().map(Option::is_some).collect();
        if !kept_by.contains(&true) {
            return;
        }
        if self.settings.duplicates {
            self.finder.add(procedure, &kept.into_iter().flatten().collect::<Vec<_>>(), |url| {
                Some(item.files.get(url)?.digest)
            });
        } else {
            self.finder.add_alone(procedure);
        }
        let listed = self.table.as_ref().and_then(|table| table.split_of(procedure));
        if listed.is_some() {
            self.listed_in_table += 1;
        }
        self.candidates.push(Candidate {
            item: number,
            group: procedure.group.clone(),
            given: listed.or(self.released.get(&procedure.id).copied()).or(procedure.split),
            kept_by,
        });
    }

    /// The split of each candidate, by its place in the spool. `resplit` forgets the stored split.
    pub fn assign(self, workspace: &Workspace, resplit: bool) -> Result<HashMap<usize, Split>> {
        if self.table.is_some() && !self.candidates.is_empty() {
            let listed = self.listed_in_table;
            let table = self.settings.table.display();
            anyhow::ensure!(listed > 0, "{table} lists none of the procedures, by title or by URL");
            note!("{table} gives the split of {listed} of {}.", count(self.candidates.len(), "procedure"));
        }
        let members: Vec<Member> = self
            .candidates
            .iter()
            .map(|one| Member { group: &one.group, given: one.given, kept_by: one.kept_by.clone() })
            .collect();
        let families = self.finder.families();
        let path = StoredSplit::path(&workspace.splits(), self.settings);
        let mut stored = if resplit { StoredSplit::default() } else { StoredSplit::read(&path)? };
        let assignment = stored.assign(&members, &families.members, self.settings.ratio, self.settings.seed);
        stored.write(&path)?;

        let Families { ties, .. } = &families;
        let Assignment { moved, leaks, .. } = &assignment;
        let report = StoredSplit::report_path(&workspace.splits(), self.settings);
        write_json(&report, &json!({"ties": ties, "moved": moved, "leaks": leaks}))?;
        if tell(&members, &families, &assignment) {
            note!("{} has the details.", report.display());
        }
        Ok(self.candidates.iter().map(|candidate| candidate.item).zip(assignment.splits).collect())
    }
}

/// Returns whether the report has more to say.
fn tell(members: &[Member], families: &Families, Assignment { moved, leaks, .. }: &Assignment) -> bool {
    let groups_in = |family: &Vec<usize>| family.iter().map(|&at| members[at].group).collect::<HashSet<_>>().len();
    let tied: Vec<(usize, usize)> = families
        .members
        .iter()
        .map(|family| (family.len(), groups_in(family)))
        .filter(|&(_, groups)| groups > 1)
        .collect();
    if let Some(&(procedures, groups)) = tied.iter().max() {
        let all = count(tied.iter().map(|(_, groups)| groups).sum::<usize>(), "article");
        note!(
            "{all} repeat one another's text or media, in {}; each is kept on one side of the split.",
            count(tied.len(), "set")
        );
        if groups >= GIANT_GROUPS && 10 * procedures >= members.len() {
            note!(
                "warning: a giant group of {groups} articles has {procedures} of the {} procedures, so the split may be far from \
                 its ratio. To split by the given groups alone, build with --groups-only --resplit.",
                members.len()
            );
        }
    }
    if families.stock_media > 0 {
        note!("Some media are shared by too many articles to mark copies, and were taken for stock.");
    }
    if !moved.is_empty() {
        let examples: Vec<String> =
            moved.iter().take(EXAMPLES).map(|one| format!("{} from {} to {}", one.group, one.from, one.to)).collect();
        note!(
            "warning: {} moved, now being tied to another split: {}.",
            count(moved.len(), "group"),
            examples.join(", ")
        );
    }
    if let Some(first) = leaks.first() {
        let example: Vec<String> =
            first.iter().take(EXAMPLES).map(|(group, split)| format!("{group} in {split}")).collect();
        note!(
            "warning: the given splits are kept, but leak in {}, such as {}.",
            count(leaks.len(), "set"),
            example.join(" and ")
        );
    }
    !(tied.is_empty() && moved.is_empty() && leaks.is_empty())
}
