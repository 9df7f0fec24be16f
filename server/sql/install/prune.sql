-- Drops the reporting views that have left the source: those that are still as empty as clear.sql made them.
set local role paddock_reporting;

do $$
declare
    stale text := (select string_agg(oid::regclass::text, ', ') from pg_class
                   where oid = any (current_setting('paddock.reporting_views')::oid[])
                     and pg_get_viewdef(oid) like '%WHERE false;');
begin
    if stale is not null then
        execute 'drop view ' || stale;
    end if;
end
$$;
