/** Region names, as Microsoft.Compute spells them. */
export const REGIONS: readonly string[] = `Australia East, Brazil South, Canada Central, Central India, Central US,
  East Asia, East US, East US 2, France Central, Germany West Central, Italy North, Japan East, Korea Central,
  North Europe, Norway East, Poland Central, South Africa North, South Central US, Southeast Asia, Sweden Central,
  Switzerland North, UAE North, UK South, West Europe, West US, West US 2, West US 3`.split(/,\s+/);

export const REGIONS_WITHOUT_ZONES: readonly string[] = ["West US"];
