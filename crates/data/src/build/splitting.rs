//! Assigns a build's procedures to train, validation and test, then stores and reports the result.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use hvo_core::console::{count, note};
use hvo_core::procedure::Split;
use hvo_core::workspace::Workspace;
use hvo_core::workspace::files::write_json;
use hvo_source::SplitTable;
use itertools::Itertools;
use serde_json::{Value, json};

use super::empty_splits::ProposedSplit;
use super::inputs::BuildInputs;
use super::selection::Placed;
use super::spool::Item;
use super::ties;
use crate::curate::duplicates::{DuplicateFinder, Families, media_of};
use crate::curate::split::{Assignment, Member, Placement, StoredSplit};
use crate::curate::{DatasetSettings, Kept, SplitSettings};

/// A family is reported as giant if it has at least this many groups and a tenth of all procedures.
const MIN_GIANT_GROUPS: usize = 5;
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
        let media = media_of(procedure, |url| item.digest_of(url));
        self.finder.add(&item.collection, procedure, media, &kept.into_iter().flatten().collect_vec());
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
        names: &[&str],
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
        let mut families = if self.settings.duplicates { self.finder.families() } else { self.finder.groups_alone() };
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

        let mut placements: Vec<Placement> = assignment.splits.iter().copied().map(Placement::In).collect();
        assignment.leaking.iter().for_each(|&(member, into)| placements[member] = Placement::Leaks(into));
        if !is_release {
            let settings = self.settings;
            let proposed =
                ProposedSplit { members: &members, families: &families.members, placements: &placements, settings };
            proposed.ensure_none_is_empty(names)?;
        }

        let unnamed = |(placement, hashes)| Placed { placement, family: None, hashes: Some(hashes) };
        let mut placed = placements.into_iter().zip(families.hashes).map(unnamed).collect_vec();
        for family in families.members.iter().filter(|family| groups_in(&members, family) > 1) {
            let name = family.iter().map(|&member| members[member].group).min();
            family.iter().for_each(|&member| placed[member].family = name.map(String::from));
        }
        let Assignment { moved, leaks, .. } = assignment;
        Ok(PendingSplit {
            placed: self.candidates.iter().map(|candidate| candidate.item).zip(placed).collect(),
            report: json!({"ties": families.ties, "stock": families.stock_media, "moved": moved, "leaks": leaks}),
            has_details,
            stored,
        })
    }
}

pub struct PendingSplit {
    /// The key is the item's index in the spool.
    pub placed: HashMap<usize, Placed>,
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
