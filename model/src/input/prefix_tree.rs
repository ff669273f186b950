//! Texts that start alike, as one tree of tokens, so that a causal model reads what they share only once.

use tch::{Device, Tensor};

use super::{Packed, Packing};
use crate::compute::indices;

/// A tree of this size takes no more texts, because attention over all its nodes would cost more than sharing saves.
const NODES: usize = 512;

/// An input token. Nodes are numbered depth first.
#[derive(Clone, Copy)]
struct Node {
    token: u32,
    depth: usize,
    number: usize,
    /// The last of the nodes below it, or itself.
    last_below: usize,
}

#[derive(Default)]
pub struct PrefixTree {
    nodes: Vec<Node>,
    /// The nodes of the text that was added last.
    path: Vec<usize>,
    /// The next-token targets, one for each token of each text but its first.
    pub targets: Vec<Target>,
}

pub struct Target {
    pub text: usize,
    pub node: usize,
    pub token: u32,
}

impl PrefixTree {
    /// Builds as few trees as hold all `texts`.
    pub fn all_of(texts: &[Vec<u32>]) -> Vec<Self> {
        let mut numbers: Vec<usize> = (0..texts.len()).filter(|&number| texts[number].len() > 1).collect();
        numbers.sort_by_key(|&number| &texts[number]);
        let mut trees: Vec<Self> = Vec::new();
        for number in numbers {
            match trees.last_mut().filter(|tree| tree.nodes.len() < NODES) {
                Some(tree) => tree.add(number, &texts[number]),
                None => trees.push_mut(Self::default()).add(number, &texts[number]),
            }
        }
        trees
    }

    /// Texts come sorted, so each shares the longest prefix with the one before. Its last token is only a target.
    fn add(&mut self, text: usize, tokens: &[u32]) {
        let read = &tokens[..tokens.len() - 1];
        let shared = self.path.iter().zip(read).take_while(|&(&node, &token)| self.nodes[node].token == token).count();
        self.path.truncate(shared);
        for (depth, &token) in read.iter().enumerate().skip(shared) {
            let number = self.nodes.len();
            self.nodes.push(Node { token, depth, number, last_below: number });
            self.path.push(number);
        }
        if shared < read.len() {
            let last = self.nodes.len() - 1;
            self.path.iter().for_each(|&node| self.nodes[node].last_below = last);
        }
        self.targets.extend(self.path.iter().zip(&tokens[1..]).map(|(&node, &token)| Target { text, node, token }));
    }

    /// One sequence of token ids, masked so that each node attends to itself and its ancestors.
    pub fn tokens(&self, device: Device) -> Packed {
        let is_above = |query: Node, key: Node| (key.number..=key.last_below).contains(&query.number);
        let packing = Packing::new([self.nodes.len()], device).with_custom_mask(&self.nodes, is_above);
        packing.of(indices(self.nodes.iter().map(|node| node.token as usize), device))
    }

    /// `[nodes]`: each token's position in its texts.
    pub fn positions(&self, device: Device) -> Tensor {
        indices(self.nodes.iter().map(|node| node.depth), device)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_start_is_read_once_and_a_last_token_never() {
        let trees = PrefixTree::all_of(&[vec![1, 2, 5, 6], vec![1, 2, 3, 4], vec![1, 2, 3, 7], vec![9]]);
        let [tree] = &trees[..] else { panic!("{} trees", trees.len()) };
        assert_eq!(tree.nodes.iter().map(|node| node.token).collect::<Vec<_>>(), [1, 2, 3, 5]);
        assert_eq!(tree.targets.len(), 9);
    }
}
