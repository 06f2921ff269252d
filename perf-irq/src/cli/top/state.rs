//! What the user is looking at, and what each key does to that.

use perf_irq::ContextId;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::columns::Column;
use super::detail::Breakdown;
use super::lines::{Choice, View};
use super::stats::Stats;
use super::subject::Subject;

const LONGEST_FILTER: usize = 64;

/// What a key asks of the event loop.
#[derive(Debug, PartialEq)]
pub enum Request {
    Quit,
    Suspend,
    Repaint,
    /// Find the victims, causes and functions of these contexts. Given none, find the functions of all.
    Inspect(Vec<ContextId>),
}

/// The detail view of one line, or without a key, the functions of all.
pub struct Detail {
    pub key: Option<Subject>,
    pub breakdown: Breakdown,
}

/// The cursor and scrolling. Drawing keeps them within the screen.
#[derive(Default)]
pub struct Position {
    /// The line that the cursor follows when the order changes. Without one it stays at the top.
    pub selected: Option<Subject>,
    pub first_line: usize,
    pub page_lines: usize,
    /// On the map: an index into the measured CPUs.
    pub cpu: usize,
    /// Until the user moves sideways, the cursor goes to its line's hottest CPU.
    pub cpu_is_chosen: bool,
    pub first_cell: usize,
    pub cpus_per_cell: usize,
}

impl Position {
    /// Scrolls so that the cursor is within `rows`, and gives the cursor's index.
    pub fn scroll(&mut self, view: &View, rows: u16) -> usize {
        let (index, rows) = (self.index(view), usize::from(rows.max(1)));
        let first = self.first_line.min(view.lines.len().saturating_sub(rows));
        self.first_line = first.clamp((index + 1).saturating_sub(rows), index);
        self.page_lines = rows;
        index
    }

    fn choose_cpu(&mut self, index: usize) {
        (self.cpu, self.cpu_is_chosen) = (index, true);
    }

    pub fn index(&self, view: &View) -> usize {
        let Some(key) = &self.selected else { return 0 };
        let holds = |line: &super::lines::Line| {
            *line.key == *key || line.members.iter().any(|(member, _)| *member == key)
        };
        view.lines.iter().position(holds).unwrap_or(0)
    }
}

#[derive(Default)]
pub struct State {
    pub stats: Stats,
    /// The statistics as they were when the display was paused. Measuring goes on behind it.
    pub paused: Option<Stats>,
    pub choice: Choice,
    pub position: Position,
    pub shows_map: bool,
    pub detail: Option<Detail>,
    pub shows_help: bool,
    pub edits_filter: bool,
    /// On the map, one CPU to a cell even if that means scrolling.
    pub zoomed: bool,
    pub colour: bool,
}

impl State {
    fn view(&self) -> View<'_> {
        View::new(self.paused.as_ref().unwrap_or(&self.stats), &self.choice)
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Request> {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                KeyCode::Char('c' | '\\' | '4') => Some(Request::Quit),
                KeyCode::Char('z') => Some(Request::Suspend),
                KeyCode::Char('l') => Some(Request::Repaint),
                KeyCode::Char('h') => self.press(KeyCode::Backspace.into()),
                _ => None,
            };
        }
        if self.edits_filter {
            self.edit_filter(key.code);
            return None;
        }
        match key.code {
            KeyCode::Char('q') => return Some(Request::Quit),
            _ if self.shows_help => self.shows_help = false,
            KeyCode::Char('?') | KeyCode::F(1) => self.shows_help = true,
            KeyCode::Char('p' | ' ') => {
                self.paused = self.paused.is_none().then(|| self.stats.clone());
            }
            KeyCode::Esc
            | KeyCode::Enter
            | KeyCode::Backspace
            | KeyCode::Left
            | KeyCode::Char('F')
                if self.detail.is_some() =>
            {
                self.detail = None;
            }
            _ if self.detail.is_some() => {}
            KeyCode::Enter => return self.inspect(),
            KeyCode::Char('F') => return self.open_detail(None, Vec::new()),
            code => self.browse(code),
        }
        None
    }

    fn edit_filter(&mut self, code: KeyCode) {
        let filter = &mut self.choice.filter;
        match code {
            KeyCode::Char(c) if filter.len() < LONGEST_FILTER => filter.push(c),
            KeyCode::Backspace => drop(filter.pop()),
            KeyCode::Esc => filter.clear(),
            _ => {}
        }
        self.edits_filter = !matches!(code, KeyCode::Esc | KeyCode::Enter | KeyCode::Down);
    }

    fn inspect(&mut self) -> Option<Request> {
        let view = self.view();
        let line = view.lines.get(self.position.index(&view))?;
        let members = line.members.iter().map(|&(key, _)| key.id.clone()).collect();
        let key = line.key.clone().into_owned();
        self.position.selected = Some(key.clone());
        self.open_detail(Some(key), members)
    }

    fn open_detail(&mut self, key: Option<Subject>, members: Vec<ContextId>) -> Option<Request> {
        let can_measure = self.stats.has_times();
        let breakdown = if can_measure {
            Breakdown::Pending
        } else {
            Breakdown::Failed("/proc tells no victims, causes or functions.".into())
        };
        self.detail = Some(Detail { key, breakdown });
        can_measure.then_some(Request::Inspect(members))
    }

    fn browse(&mut self, code: KeyCode) {
        let page = self.position.page_lines as isize;
        let on_map = self.shows_map;
        let cell = self.position.cpus_per_cell.max(1);
        match code {
            KeyCode::Up | KeyCode::Char('k') => self.move_by(-1),
            KeyCode::Down | KeyCode::Char('j') => self.move_by(1),
            KeyCode::PageUp => self.move_by(-page),
            KeyCode::PageDown => self.move_by(page),
            KeyCode::Home | KeyCode::Char('g') => self.position.selected = None,
            KeyCode::End | KeyCode::Char('G') => self.move_by(isize::MAX),
            KeyCode::Left | KeyCode::Char('h') if on_map => {
                self.position.choose_cpu(self.position.cpu.saturating_sub(cell));
            }
            KeyCode::Right | KeyCode::Char('l') if on_map => {
                self.position.choose_cpu(self.position.cpu + cell);
            }
            KeyCode::Right | KeyCode::Char('s' | '>' | 'l') => self.sort_by_neighbour(1),
            KeyCode::Left | KeyCode::Char('S' | '<' | 'h') => self.sort_by_neighbour(-1),
            KeyCode::Char('r') => self.choice.reverse ^= true,
            KeyCode::Char('/') => self.edits_filter = true,
            KeyCode::Char('f') => self.choice.fold ^= true,
            KeyCode::Char('t') => self.choice.totals ^= true,
            KeyCode::Char('z') if on_map => self.zoomed ^= true,
            KeyCode::Char('m') | KeyCode::Tab | KeyCode::Esc if on_map => self.shows_map = false,
            KeyCode::Char('m') | KeyCode::Tab => {
                (self.shows_map, self.position.cpu_is_chosen) = (true, false);
            }
            KeyCode::Esc => {
                self.choice.filter.clear();
                self.position.selected = None;
            }
            _ => {}
        }
    }

    fn move_by(&mut self, lines: isize) {
        let view = self.view();
        let index = self.position.index(&view).saturating_add_signed(lines);
        let line = view.lines.get(index).or(view.lines.last());
        self.position.selected = line.map(|line| line.key.clone().into_owned());
    }

    fn sort_by_neighbour(&mut self, step: isize) {
        let mut columns = Column::all(&self.stats);
        columns.retain(|column| column.is_sortable());
        let current = self.view().sort_column();
        let index = columns.iter().position(|&column| column == current).unwrap_or(0) as isize;
        self.choice.sort = columns[(index + step).rem_euclid(columns.len() as isize) as usize];
        self.position.selected = None;
    }
}
