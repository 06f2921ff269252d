//! Seeded event strings for the made-up sysfs, right and wrong.

pub struct Generator(pub u64);

impl Generator {
    /// A string, and whether a mark was dropped from it or doubled.
    pub fn event_string(&mut self) -> (String, bool) {
        let text = match self.below(8) {
            0 => self.group(),
            _ => self.event(),
        };
        if self.below(5) == 0 { (self.spoiled(text), true) } else { (text, false) }
    }

    /// Software events only: perf shows no attr for a member whose leader did not open.
    fn group(&mut self) -> String {
        let first = self.pick("cs faults cpu-clock").to_owned() + &self.modifiers(":");
        let second =
            self.pick("task-clock migrations minor-faults").to_owned() + &self.modifiers(":");
        let (comma, after) = ([",", ", "][self.below(2)], self.maybe(",major-faults"));
        format!("{{{first}{comma}{second}}}{}{after}", self.modifiers(":"))
    }

    fn event(&mut self) -> String {
        let (head, colon) = match self.below(9) {
            0 => (self.pick(NAMES).to_owned(), ":"),
            1 => (self.cache(), ":"),
            2 => (format!("r{:x}", self.next() >> self.below(64)), ":"),
            3 => (self.breakpoint(), ":"),
            4 => (format!("{}/{}/", self.pick(NAMES), self.pick(GENERAL_TERMS)), ""),
            5 => (self.with_terms(OTHER_PMUS, "event umask"), ""),
            6 => (self.pick(ALIASES).to_owned(), ""),
            _ => (self.with_terms("cpu", CORE_TERMS), ""),
        };
        head + &self.modifiers(colon)
    }

    fn cache(&mut self) -> String {
        let cache = self.pick(
            "L1-dcache l1-d l1d L1-data L1-icache l1-i l1i L1-instruction LLC L2 dTLB d-tlb \
             Data-TLB iTLB i-tlb Instruction-TLB branch bpu btb bpc node",
        );
        let operation = self.maybe(
            "-load -loads -read -store -stores -write -prefetch -prefetches -speculative-read \
             -speculative-load",
        );
        format!("{cache}{operation}{}", self.maybe("-refs -Reference -ops -access -misses -miss"))
    }

    fn breakpoint(&mut self) -> String {
        let (length, access) = (self.maybe("/1 /2 /4 /8"), self.maybe(":r :w :rw :wr :x :ww"));
        format!("mem:{:#x}{length}{access}", self.below(1 << 20) * 8)
    }

    fn with_terms(&mut self, pmus: &'static str, terms: &'static str) -> String {
        let mut chosen: Vec<String> = Vec::new();
        for _ in 0..=self.below(4) {
            let (term, bits) = (self.pick(terms), [1, 1, 4, 8, 8, 12][self.below(6)]);
            let value = self.below(1 << bits);
            if !chosen.iter().any(|earlier| earlier.starts_with(term)) {
                chosen.push(match self.below(7) {
                    0 => term.to_owned(),
                    1..=3 => format!("{term}={value}"),
                    _ => format!("{term}={value:#x}"),
                });
            }
        }
        let extra = if self.below(4) == 0 { self.pick(",name=a.b ,period=1000") } else { "" };
        format!("{}/{}{extra}/", self.pick(pmus), chosen.join(","))
    }

    fn modifiers(&mut self, colon: &str) -> String {
        let count = self.below(6).saturating_sub(2);
        let letters: String =
            (0..count).map(|_| self.pick("u k h u k I G H p p S D W e")).collect();
        if letters.is_empty() { letters } else { format!("{colon}{letters}") }
    }

    /// Drops or doubles one mark.
    fn spoiled(&mut self, mut text: String) -> String {
        let marks: Vec<(usize, char)> =
            text.char_indices().filter(|(_, c)| ",:/={}".contains(*c)).collect();
        if let Some(&(at, mark)) = marks.get(self.below(marks.len().max(1))) {
            match self.below(2) {
                0 => drop(text.remove(at)),
                _ => text.insert(at, mark),
            }
        }
        text
    }

    fn maybe(&mut self, words: &'static str) -> &'static str {
        if self.below(3) == 0 { "" } else { self.pick(words) }
    }

    fn pick(&mut self, words: &'static str) -> &'static str {
        let words: Vec<&str> = words.split_whitespace().collect();
        words[self.below(words.len())]
    }

    fn below(&mut self, limit: usize) -> usize {
        (self.next() >> 33) as usize % limit
    }

    /// Knuth's linear congruential generator.
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        self.0
    }
}

const NAMES: &str = "cycles cpu-cycles instructions cache-references cache-misses branches \
    branch-instructions branch-misses bus-cycles stalled-cycles-frontend idle-cycles-frontend \
    stalled-cycles-backend idle-cycles-backend ref-cycles cpu-clock task-clock page-faults faults \
    context-switches cs cpu-migrations migrations minor-faults major-faults alignment-faults \
    emulation-faults dummy cgroup-switches cycles-ct cylces";
const GENERAL_TERMS: &str = "name=x period=7 config1=5 config2=0x10 name=y,period=99 bogus=1";
const CORE_TERMS: &str = "event event umask umask cmask edge inv any pc in_tx ldlat config2 nosuch";
const OTHER_PMUS: &str = "uncore_imc imc imc_0 uncore_imc_1 amd_df power uncore_nosuch";
const ALIASES: &str = "cpu/MEM-loads/ cpu/mem-stores,cmask=3/ cpu/cycles-ct,inv/ cpu/r1a8/ \
    cpu/config=0x3c,umask=1/ cpu/event=mem-stores/ imc/cas_count_write,thresh=2/ power/energy-pkg/ \
    cas_count_read/edge=1/ hv_gpci/dtbp_ptitc,phys_processor_idx=7/ hv_gpci/dtbp_ptitc/ cpu//";
