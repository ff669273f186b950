//! Assigns a build's procedures to train, validation and test, then stores and reports the result.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use hvo_core::console::{count, note};
use hvo_core::procedure::Split;
use hvo_core::workspace::Workspace;
use hvo_core::workspace::files::write_json;
use hvo_source::SplitTable;
use itertools::Itertools;
use serde_json::{Value, json};

use super::inputs::BuildInputs;
use super::spool::Item;
use super::ties;
use crate::curate::duplicates::{DuplicateFinder, Families};
use crate::curate::split::{Assignment, Member, Placement, StoredSplit};
use crate::curate::{DatasetSettings, Kept, Ratio, SplitSettings};

/// A family is reported as giant if it has at least this many groups and a tenth of all procedures.
const MIN_GIANT_GROUPS: usize = 5;
const EXAMPLES: usize = 3;
/// An empty split is an error if its ratio should give it at least this many procedures.
const MIN_EXPECTED_SIZE: u64 = 10;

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
    /// The split of each procedure in the releases that are being rebuilt, by id.
    pub released: HashMap<String, Split>,
    candidates: Vec<Candidate>,
    finder: DuplicateFinder,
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
            finder: DuplicateFinder::default(),
        })
    }

    /// `kept` holds what each dataset keeps of the spool's item `number`.
    pub fn add(&mut self, number: usize, item: &Item, kept: Vec<Option<Kept>>) {
        let procedure = &item.procedure;
        let kept_by: Vec<bool> = kept.iter().map(Option::is_some).collect();
        if !kept_by.contains(&true) {
            return;
        }
        if self.settings.duplicates {
            self.finder.add(&item.collection, procedure, &kept.into_iter().flatten().collect::<Vec<_>>(), |url| {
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

    pub fn assign(
        self,
        workspace: &Workspace,
        inputs: &BuildInputs,
        datasets: &[&DatasetSettings],
        resplit: bool,
    ) -> Result<PendingSplit> {
        if self.table.is_some() && !self.candidates.is_empty() {
            let listed = self.listed_in_table;
            let table = self.settings.table.display();
            ensure!(listed > 0, "{table} lists none of the procedures, by title or by URL");
            note!("{table} gives the split of {listed} of {}.", count(self.candidates.len(), "procedure"));
        }
        let members: Vec<Member> = self
            .candidates
            .iter()
            .map(|one| Member { group: &one.group, given: one.given, kept_by: one.kept_by.clone() })
            .collect();
        let mut families = self.finder.families();
        let items = self.candidates.iter().map(|one| (&*one.group, one.item)).into_group_map();
        ties::explain(&mut families.ties, &items, inputs, datasets)?;
        let path = StoredSplit::path(&workspace.splits(), self.settings);
        let mut stored = if resplit { StoredSplit::default() } else { StoredSplit::read(&path)? };
        // A release is rebuilt as it was published, even with an empty split.
        let is_release = !self.released.is_empty();
        let ratio = self
            .settings
            .ratio
            .without(|split| is_release && split != Split::Train && members.iter().all(|one| one.given.is_some()));
        let assignment = stored.assign(&members, &families.members, ratio, self.settings.seed);
        let has_details = report_ties(&members, &families) | report_changes(&members, &assignment, self.settings);
        ensure_none_is_empty(&members, &families, &assignment, ratio)?;

        let mut placements: Vec<Placement> = assignment.splits.iter().copied().map(Placement::In).collect();
        assignment.leaking.iter().for_each(|&(member, into)| placements[member] = Placement::Leaks(into));
        let mut family_names = HashMap::new();
        for family in families.members.iter().filter(|family| groups_in(&members, family) > 1) {
            let name = family.iter().map(|&member| members[member].group).min().unwrap_or_default();
            family_names.extend(family.iter().map(|&member| (self.candidates[member].item, name.to_owned())));
        }
        let Assignment { moved, leaks, .. } = assignment;
        Ok(PendingSplit {
            families: family_names,
            placements: self.candidates.iter().map(|candidate| candidate.item).zip(placements).collect(),
            report: json!({"ties": families.ties, "stock": families.stock_media, "moved": moved, "leaks": leaks}),
            has_details,
            stored,
        })
    }
}

pub struct PendingSplit {
    /// The key is the item's index in the spool.
    pub placements: HashMap<usize, Placement>,
    /// The family's name for each item whose group is tied to another group.
    pub families: HashMap<usize, String>,
    stored: StoredSplit,
    report: Value,
    has_details: bool,
}

impl PendingSplit {
    pub fn store(&self, workspace: &Workspace, settings: &SplitSettings) -> Result<()> {
        self.stored.clone().write(&StoredSplit::path(&workspace.splits(), settings))?;
        let report = StoredSplit::report_path(&workspace.splits(), settings);
        write_json(&report, &self.report)?;
        if self.has_details {
            note!("{} has the details.", report.display());
        }
        Ok(())
    }
}

fn groups_in(members: &[Member], family: &[usize]) -> usize {
    family.iter().map(|&at| members[at].group).unique().count()
}

fn ensure_none_is_empty(members: &[Member], families: &Families, assignment: &Assignment, ratio: Ratio) -> Result<()> {
    let is_expected = |split: Split| ratio.expected_size(split, members.len()) >= MIN_EXPECTED_SIZE;
    let is_empty = |split: &Split| is_expected(*split) && !assignment.splits.contains(split);
    let Some(empty) = [Split::Validation, Split::Test].into_iter().find(is_empty) else { return Ok(()) };
    // If the given splits have no training data, the input is meant as a test set, and nothing is wrong.
    let Some(largest) = families
        .members
        .iter()
        .filter(|family| assignment.splits[family[0]] == Split::Train)
        .max_by_key(|family| family.len())
    else {
        return Ok(());
    };
    let share = format!("{} of the {} procedures", largest.len(), members.len());
    let cause = match groups_in(members, largest) {
        1 => format!("the group {:?} has {share}. Give each article a group of its own", members[largest[0]].group),
        groups => format!(
            "{groups} groups that repeat one another have {share}. To split by the given groups alone, build with \
             --groups-only --resplit"
        ),
    };
    bail!("the {empty} split would be empty, since {cause}, or ask for no such split with --split 1:0:0")
}

/// Prints how many groups duplicate one another. Returns whether the report file has more details.
fn report_ties(members: &[Member], families: &Families) -> bool {
    let sizes = families.members.iter().map(|family| (family.len(), groups_in(members, family)));
    let tied: Vec<(usize, usize)> = sizes.filter(|&(_, groups)| groups > 1).collect();
    if let Some(&(procedures, groups)) = tied.iter().max() {
        let all = count(tied.iter().map(|(_, groups)| groups).sum::<usize>(), "article");
        let sets = count(tied.len(), "set");
        note!("{all} repeat one another's text or media, in {sets}; each is kept on one side of the split.");
        if groups >= MIN_GIANT_GROUPS && 10 * procedures >= members.len() {
            note!(
                "A giant group of {groups} articles has {procedures} of the {} procedures, so the split may be far from \
                 its ratio. To split by the given groups alone, build with --groups-only --resplit.",
                members.len()
            );
        }
    }
    if let Some(first) = families.stock_media.first() {
        note!("Some media, such as {first}, are shared by too many articles to mark copies, and were taken for stock.");
    }
    !(tied.is_empty() && families.stock_media.is_empty())
}

/// Prints what was moved, carved or leaked. Returns whether the report file has more details.
fn report_changes(members: &[Member], assignment: &Assignment, settings: &SplitSettings) -> bool {
    let Assignment { moved, leaks, leaking, carved, .. } = assignment;
    let given = members.iter().filter(|member| member.given.is_some()).count();
    if !carved.is_empty() {
        note!("No {} split is given, so it is carved from the given training split.", carved.iter().join(" or "));
    } else if given > 0 {
        note!("The given splits place {}; the ratio {} is for any others.", count(given, "procedure"), settings.ratio);
    }
    if !moved.is_empty() {
        let mut examples =
            moved.iter().take(EXAMPLES).map(|one| format!("{} from {} to {}", one.group, one.from, one.to));
        note!("{} moved, now being tied to another split: {}.", count(moved.len(), "group"), examples.join(", "));
    }
    if let Some(first) = leaks.first() {
        let example = first.iter().take(EXAMPLES).map(|(group, split)| format!("{group} in {split}")).join(" and ");
        let copies = count(leaking.len(), "training procedure");
        let outcome = if settings.keep_leaks {
            format!("They are kept, with {copies} among them")
        } else {
            format!("Validation and test stay as given, and {copies} rejected as leak; --keep-leaks keeps those")
        };
        note!("The given splits leak in {}, such as {example}. {outcome}.", count(leaks.len(), "set"));
    }
    !(moved.is_empty() && leaks.is_empty())
}
