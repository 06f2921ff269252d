//! Address traces from embedded targets.

use perf_irq_tests::{
    Cmd, Context, Result, Run, Test, checkout, need, perf_irq, scratch_dir, tests,
};

use crate::fixture;

const ROWS: &str = r#""filter<int, 8>","dsp.cpp",4,50.00%
"main","main.c",2,25.00%
"UNKNOWN","UNKNOWN",1,12.50%
"uart_send","uart.c",1,12.50%
"#;

pub fn tests() -> Vec<Test> {
    tests![
        a_piped_trace_takes_the_original_options,
        delta_credits_a_delayed_row,
        both_files_read_the_same_however_they_were_saved,
        bad_rows_are_named,
        cycles_with_an_exponent_count_unless_too_rounded,
        an_elf_file_stands_in_for_the_table,
    ]
}

fn texts() -> Result<[String; 2]> {
    let read = |name| std::fs::read_to_string(fixture(name));
    Ok([read("trace.csv")?, read("functions.csv")?])
}

fn report(files: [impl AsRef<[u8]>; 2], options: &str) -> Result<Run> {
    let directory = scratch_dir()?;
    for (name, bytes) in ["trace", "table"].into_iter().zip(files) {
        std::fs::write(directory.path().join(name), bytes)?;
    }
    perf_irq("report --trace trace --func-input table --no-header")
        .words(options)
        .dir(directory.path())
        .run()
}

fn cycles_with_an_exponent_count_unless_too_rounded() -> Result {
    let table = "\"a\",\"a.c\",0x1000,0x1100,256\n\"b\",\"b.c\",0x2000,0x2100,256\n";
    let with = |first: &str, second: &str| {
        let trace = format!("Program Address;Cycles\n;0\n0x1000;{first}\n0x2000;{second}\n");
        report([&*trace, table], "--delta 1000 --format csv")
    };
    for (first, second) in [("1.00E+03", "4.00E+03"), ("1,00E+03", "4,000e3")] {
        let run = with(first, second)?.ok()?.stdout_has(r#""b.c",3,75.00%"#)?;
        assert_eq!(run.stdout_has(r#""a.c",1,25.00%"#)?.stderr, "");
    }
    with("1.23E+09", "1.23E+09")?.exits(2)?.stderr_has("line 3: the cycles are rounded").map(drop)
}

fn a_piped_trace_takes_the_original_options() -> Result {
    let piped = |options: &str| {
        let line = format!("cat trace.csv | \"$0\" report --func_input functions.csv {options}");
        Cmd::new("sh")
            .arg("-c")
            .arg(line)
            .arg(perf_irq_tests::binary())
            .dir(fixture(""))
            .run()?
            .ok()
    };
    assert_eq!(
        piped("--trace -")?.stdout,
        format!("Function name,File name,Times Encountered,Percentage\n{ROWS}")
    );
    assert_eq!([piped("--no_header")?.stdout, piped("--noheader")?.stdout], [ROWS; 2]);
    Ok(())
}

fn delta_credits_a_delayed_row() -> Result {
    report(texts()?, "--delta 1024")?.ok()?.stdout_has("\"dsp.cpp\",7,63.64%").map(drop)
}

fn both_files_read_the_same_however_they_were_saved() -> Result {
    let ways: [fn(&str) -> Vec<u8>; 8] = [
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace(',', ";").replace("; ", ", ").into(),
        |text| format!("Board 2, run of 3 May\n\n{}", text.replace('\n', "\n,,\n")).into(),
        |text| text.replace("Program Address", "PROGRAM ADDRESS").into(),
        |text| text.replace("0x", "").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for (index, save) in ways.into_iter().enumerate() {
        let run = report(texts()?.map(|text| save(&text)), "")?.ok()?;
        assert_eq!((run.stdout.as_str(), run.stderr.as_str()), (ROWS, ""), "way {index}");
    }
    Ok(())
}

fn bad_rows_are_named() -> Result {
    let [trace, table] = texts()?;
    let with = |trace: &str, table: &str| report([trace, table], "");
    with(&trace.replace("0x00005110", "51?0"), &table)?.ok()?.stderr_has("line 8")?;
    with(&trace.replace("Program", "Data"), &table)?.exits(2)?.stderr_has("Program Address")?;
    with(&trace.replace(",0,S", ",0,\"S"), &table)?.exits(2)?.stderr_has("quote")?;
    with(&trace, &table.replace("0x00005180", "end"))?.exits(2)?.stderr_has("line 4")?;
    with(&trace, "main,main.c,20192,20288,96")?.exits(2)?.stderr_has("decimal").map(drop)
}

fn an_elf_file_stands_in_for_the_table() -> Result {
    let directory = scratch_dir()?;
    let tool = |name, words| {
        Ok::<_, anyhow::Error>(Cmd::new(need::tool(name)?).words(words).dir(directory.path()))
    };
    tool("cc", "-g -O1 -o nine")?
        .arg(checkout().join("tests/record/programs/nine.c"))
        .run()?
        .ok()?;
    let symbols = tool("nm", "nine")?.run()?.ok()?.stdout;
    let address =
        symbols.lines().find_map(|line| line.strip_suffix(" T func1500")).context("no func1500")?;
    std::fs::write(
        directory.path().join("trace"),
        format!("Program Address\n{address}\n{address}\n1\n"),
    )?;
    let run = perf_irq("report --trace trace --elf nine --no-header")
        .dir(directory.path())
        .run()?
        .ok()?;
    assert_eq!(run.stdout, "\"func1500\",\"nine.c\",2,66.67%\n\"UNKNOWN\",\"UNKNOWN\",1,33.33%\n");
    Ok(())
}
