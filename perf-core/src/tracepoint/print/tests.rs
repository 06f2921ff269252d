use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const FIELDS: &str = "name: demo
ID: 1
	field:int small;	offset:0;	size:4;	signed:1;
	field:unsigned int bits;	offset:4;	size:4;	signed:0;
	field:void * site;	offset:8;	size:8;	signed:0;
	field:char comm[4];	offset:16;	size:4;	signed:0;
	field:u8 address[4];	offset:20;	size:4;	signed:0;
";

struct OneFunction;

impl Kernel for OneFunction {
    fn symbol(&self, address: u64) -> Option<(String, u64)> {
        Some(("handler".into(), address.checked_sub(0x1000)?))
    }

    fn string(&self, address: u64) -> Option<&str> {
        (address == 0x1010).then_some("constant")
    }
}

fn printed(line: &str) -> String {
    let format = Format::parse("test", &format!("{FIELDS}\nprint fmt: {line}"), 8).unwrap();
    let numbers = [&(-2i32).to_ne_bytes()[..], &0x15u32.to_ne_bytes(), &0x1010u64.to_ne_bytes()];
    let raw = [&numbers.concat()[..], b"sh\0x", &[127, 0, 0, 1]].concat();
    PrintFormat::of(&format).text(&format, &raw, &OneFunction)
}

#[test]
fn conversions_are_those_of_printf() {
    let line = r#""%d %u %hhx|%-4s|%5d|%05d|%#06x|%.1s|%*d%%", REC->small, REC->small, REC->small,
        REC->comm, REC->bits, REC->small, REC->bits, REC->comm, 3, 7"#;
    assert_eq!(printed(line), "-2 4294967294 fe|sh  |   21|-0002|0x0015|s|  7%");
}

#[test]
fn pointers_take_the_kernels_extensions() {
    let line = r#""%p %ps %pS %s %pI4", REC->site, REC->site, (void *)REC->site, REC->site,
        REC->address"#;
    assert_eq!(printed(line), "0x1010 handler handler+0x10 constant 127.0.0.1");
}

#[test]
fn expressions_follow_c() {
    let line = r#""%d %s %d %d %d", 1 + 2 * 3 << 1, REC->small < 0 ? "less" : "more",
        (unsigned char)-REC->bits, (REC->bits) - 1, (REC)->address[0] & ~(( gfp_t)(1UL << 2))"#;
    assert_eq!(printed(line), "14 less 235 20 123");
}

#[test]
fn tables_name_values_and_keep_what_has_no_name() {
    let line = r#""%s %s %s", __print_flags(REC->bits, "|", {1, "A"}, {2, "B"}, {4, "C"}, { }),
        __print_symbolic(REC->small, {ENUM, "no"}, {-2, "ENOENT"}),
        __print_symbolic(REC->bits, {0, "none"}, {-1, ((void *)0)})"#;
    assert_eq!(printed(line), "A|C|0x10 ENOENT 0x15");
}

#[test]
fn a_value_that_only_the_kernel_knows_is_a_question_mark() {
    assert_eq!(printed(r#""age=%lu site=%pS.", jiffies - REC->bits, base"#), "age=? site=?.");
}

#[test]
fn a_line_that_cannot_be_followed_gives_the_fields() {
    let too_deep = format!(r#""%d", {}1"#, "(".repeat(100_000));
    let too_long = format!(r#""%d", {}1"#, "REC->bits + ".repeat(100_000));
    for line in [r#""%u", jiffies_to_msecs(REC->bits)"#, r#""%d %d", 1"#, &too_deep, &too_long] {
        assert_eq!(printed(line), "small=-2 bits=21 site=0x1010 comm=sh address={127,0,0,1}");
    }
}

const PIECES: &[&str] = &[
    "REC->small",
    "REC->comm",
    "REC->site",
    "(",
    ")",
    "[",
    "]",
    ",",
    "?",
    ":",
    "-",
    "~",
    "<<",
    "/",
    "*",
    "0",
    "200",
    "0xffffffffffffffff",
    "(int)",
    "__print_hex(",
    "__print_array(",
    "\"é\"",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

    #[test]
    fn any_line_prints_something_bounded(
        template in "(%[-0#]?[19*]{0,20}[.lh]?[dspxcé]I?){1,2}",
        pieces in prop::collection::vec(prop::sample::select(PIECES), 0..8),
    ) {
        let text = printed(&format!("\"[{template}]\", {}", pieces.join(" ")));
        prop_assert!((2..10_000).contains(&text.len()));
    }
}

#[test]
fn a_long_is_as_wide_as_on_the_kernel_that_wrote_the_format() {
    let text = "name: x\nID: 1\nformat:\n\tfield:int n; offset:0; size:4; signed:1;\n\nprint fmt: \
        \"%lx %llx %llu %d\", REC->n, REC->n, (unsigned long)REC->n, sizeof(size_t)";
    let [narrow, wide] = [4, 8].map(|long_size| {
        let format = Format::parse("test", text, long_size).unwrap();
        PrintFormat::of(&format).text(&format, &(-2i32).to_ne_bytes(), &())
    });
    assert_eq!(narrow, "fffffffe fffffffffffffffe 4294967294 4");
    assert_eq!(wide, "fffffffffffffffe fffffffffffffffe 18446744073709551614 8");
}
