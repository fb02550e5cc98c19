import { describe, expect, test } from 'vitest';
import { parseSites } from '../../../src/admin/joining/sites-csv.js';

describe('a list of sites', () => {
  const PLAIN = 'name,time zone,zones,store size,gpu\na,Europe/Oslo,"x,y",007,true\nb,,,,\n';
  const SEMICOLONS = 'name;time zone;zones;store size;gpu\na;Europe/Oslo;x,y;007;true\nb\n';
  test.each([
    ['plain', PLAIN],
    ['with a BOM and CRLF', `\uFEFF${PLAIN.replaceAll('\n', '\r\n')}`],
    ['with CR', PLAIN.replaceAll('\n', '\r')],
    ['with semicolons', SEMICOLONS],
    ['with sep=', `sep=:\n${SEMICOLONS.replaceAll(';', ':')}`],
    ['in UTF-16 with tabs', Buffer.from(`\uFEFF${SEMICOLONS.replaceAll(';', '\t')}`, 'utf16le')],
    ['in a Windows code page', Buffer.from(`Tromsø\n${PLAIN}`, 'latin1')],
    ['below titles', `Site;;;;\nAs of May, 2025\n;;;;\n\n${SEMICOLONS};;;;\n`],
    ['untidy', ' Site , Time_Zone,ZONE,Store Size,GPU,\n a\u00A0, "Europe/Oslo" ,x; y,007,TRUE,\n\n"b",,,,,\n'],
    ['pasted together', PLAIN.replace('\nb', `\n${PLAIN.split('\n')[0]}\nb`)],
  ])('is read %s', (_, content) => {
    const labels = new Map(Object.entries({ 'store-size': '007', gpu: 'true' }));
    expect(parseSites(Buffer.from(content))).toEqual({
      sites: [
        { name: 'a', timeZone: 'Europe/Oslo', zones: ['x', 'y'], labels },
        { name: 'b', labels: new Map() },
      ],
      labels: ['store-size', 'gpu'],
      problems: [],
    });
  });

  test.each([
    ['a,eu\nb,us\n', 1, /No row has a column "name"/],
    ['\nname,region\n', 2, /no site/],
    ['name,zone,Zones\na,b,c\n', 1, /repeats/],
    ['name,Cost (€)\na,1\n', 1, /--ignore-column/],
    ['name,region\na,eu,edge\n', 2, /no heading/],
    ['name,region\n,eu\n', 2, /name is missing/],
    ['name,region\na,eu\nb,"us\nc,eu\n', 3, /quote/],
    ['name,notes,timezone\r\na,"two\r\nlines",\r\nb,,Oslo\r\n', 4, /time zone/, ['Notes']],
    ['name,notes\na,b\n', 1, /Did you mean "notes"/, ['note']],
    ['PK\x03\x04', 1, /workbook/],
  ])('%j is refused at line %i', (text, line, message, ignored = []) => {
    expect(parseSites(Buffer.from(text), ignored).problems).toEqual([
      { line, message: expect.stringMatching(message) },
    ]);
  });
});
