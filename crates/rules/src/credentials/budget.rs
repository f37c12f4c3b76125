//! Bounds the time and memory that one binding's expressions take together.

const STEPS: usize = 200_000;
const BYTES: usize = 4 << 20;

pub struct Budget {
    steps: usize,
    bytes: usize,
}

impl Budget {
    pub fn new() -> Self {
        Self { steps: STEPS, bytes: BYTES }
    }

    /// Pays for looking at one value.
    pub fn step(&mut self) -> Result<(), String> {
        let exhausted = || format!("the expressions take more than {STEPS} steps; use fewer ranges and wildcards");
        self.steps = self.steps.checked_sub(1).ok_or_else(exhausted)?;
        Ok(())
    }

    pub fn write(&mut self, bytes: usize) -> Result<(), String> {
        let exhausted = || format!("the transforms and templates write more than {} MiB in all", BYTES >> 20);
        self.bytes = self.bytes.checked_sub(bytes).ok_or_else(exhausted)?;
        Ok(())
    }

    pub fn append(&mut self, output: &mut String, text: &str) -> Result<(), String> {
        self.step()?;
        self.write(text.len())?;
        output.push_str(text);
        Ok(())
    }
}
