//! One step and one procedure, before they join a batch.

use super::Name;
use crate::ordering::Order;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Step {
    /// A tokenizer's, without special tokens, or a hash of each word. Empty when the method reads no text.
    pub tokens: Vec<u32>,
    /// Those of its procedure's title, for a method that takes them apart.
    pub title: Vec<u32>,
    /// What a frozen encoder or a detector made of its frames or its picture.
    pub features: Vec<f32>,
    /// Packed RGB, for an encoder that learns.
    pub pixels: Vec<u8>,
    pub plain: Plain,
    /// In training, drawn by lot each time that the step is shown.
    pub name: Name,
}

/// A step as people see it, for a method that writes prompts. Empty for any other.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Plain {
    pub title: String,
    pub text: String,
    pub jpegs: Vec<Vec<u8>>,
}

/// Shown steps and their true order.
#[derive(Clone, Debug)]
pub struct Example {
    pub steps: Vec<Step>,
    pub truth: Order,
}
