-- Grain: one row per track and step from its launch to its end.
select
    cells.track,
    cells.step,
    cells.reported,
    cells.given,
    cells.reason
from history_cells as cells
inner join history_spans as spans on cells.track = spans.track
where cells.step between spans.first_step and spans.last_step
