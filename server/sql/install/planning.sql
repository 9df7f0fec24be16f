-- Makes the routines' plans depend as little as possible on table statistics, which are out of date after a burst of work.
--
-- While a table or a tenant is thought to be small, every usable index is expected to give one row. The planner then
-- chooses by the prices of pages and operators, and often takes the primary key, of which it can use only the tenant.
-- With those prices at zero it counts rows alone, and a tie goes to the newer index, which is never the primary key.
-- So a query by id checks other indexed columns with `is not distinct from`, which no index serves.
-- tests/e2e/slow/test_statistics.py checks the outcome.
do $$
declare
    entry regprocedure;
begin
    for entry in select oid from pg_proc where pronamespace = 'api'::regnamespace loop
        execute format('alter function %s set seq_page_cost = 0 set random_page_cost = 0 set cpu_operator_cost = 0', entry);
    end loop;
end
$$;
